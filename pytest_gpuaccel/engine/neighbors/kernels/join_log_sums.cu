// Joins the slices of sum_kernels.cu: out[i] = constant + log sum_s exp(log_sums[s][i]).
//
// A warp takes one query. Blocks do not cooperate.
//
//   log_sums  in   [n_slices][n_queries]
//   out       out  [n_queries]
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

extern "C" __global__ void join_log_sums(
    const double* __restrict__ log_sums, int64 n_slices, int64 n_queries, double constant,
    double* out) {
  const int64 query = GLOBAL_THREAD / WARP_SIZE;
  if (query >= n_queries) return;
  double peak = -INF, sum = 0;
  for (int64 slice = LANE; slice < n_slices; slice += WARP_SIZE) {
    peak = fmax(peak, log_sums[slice * n_queries + query]);
  }
  peak = warp_max(peak);
  for (int64 slice = LANE; slice < n_slices; slice += WARP_SIZE) {
    sum += exp(log_sums[slice * n_queries + query] - peak);
  }
  sum = warp_sum(sum);
  if (LANE == 0) out[query] = (peak == -INF ? peak : peak + log(sum)) + constant;
}
