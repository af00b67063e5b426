// Ends an iteration of coordinate descent, and stops the fit if its violation has fallen to `tol`
// of the first one. It is one block, so that the sum has a fixed order.
//   violations  in/out  [n_violations], zero after
//   progress    in/out  as in progress.cuh
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "progress.cuh"

extern "C" __global__ void end_sweep(
    double* violations, int64 n_violations, double tol, double* progress) {
  if (progress[HAS_STOPPED]) return;
  double own = 0, total;
  for (int64 i = threadIdx.x; i < n_violations; i += BLOCK_THREADS) {
    own += violations[i];
    violations[i] = 0;
  }
  block_scan(own, total);  // whose barriers come between the read above and the writes below
  if (threadIdx.x) return;
  if (progress[N_ITERATIONS] == 0) progress[FIRST_VIOLATION] = total;
  progress[N_ITERATIONS] += 1;
  progress[HAS_STOPPED] =
      progress[FIRST_VIOLATION] == 0 || total / progress[FIRST_VIOLATION] <= tol;
}
