// Folds partials[lane][entry] over lanes: a sum for the first `sums` entries, a minimum after.
// A block takes one entry. Its threads stride over the lanes, then combine in a fixed order,
// so that the result repeats exactly, which atomic additions would not.
#include "device/prelude.cuh"

extern "C" __global__ void reduce_partials(
    const double* __restrict__ partials, int64 lanes, int64 entries, int64 sums, double* folded) {
  __shared__ double shared[BLOCK_THREADS];
  const int64 entry = blockIdx.x;
  const bool adds = entry < sums;
  double value = adds ? 0.0 : INF;
  for (int64 lane = threadIdx.x; lane < lanes; lane += BLOCK_THREADS) {
    const double next = partials[lane * entries + entry];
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
  if (threadIdx.x == 0) folded[entry] = value;
}
