// Reduces partial results over their first axis: the first `n_sums` entries by adding, the rest by
// minimum. A block takes one entry. Its threads stride over the partials, then combine in a fixed
// order, so that the result repeats exactly, which atomic additions would not.
//   partials  in   [n_partials][n_entries]
//   reduced   out  [n_entries]
#include "device/prelude.cuh"

extern "C" __global__ void reduce_partials(
    const double* __restrict__ partials, int64 n_partials, int64 n_entries, int64 n_sums,
    double* reduced) {
  __shared__ double shared[BLOCK_THREADS];
  const int64 entry = blockIdx.x;
  const bool adds = entry < n_sums;
  double value = adds ? 0.0 : INF;
  for (int64 partial = threadIdx.x; partial < n_partials; partial += BLOCK_THREADS) {
    const double next = partials[partial * n_entries + entry];
    value = adds ? value + next : fmin(value, next);
  }
  for (int half = BLOCK_THREADS / 2; half > 0; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) shared[threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.x < half) {
      const double next = shared[threadIdx.x + half];
      value = adds ? value + next : fmin(value, next);
    }
  }
  if (threadIdx.x == 0) reduced[entry] = value;
}
