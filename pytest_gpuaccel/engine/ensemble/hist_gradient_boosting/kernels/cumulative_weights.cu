// Replaces each segment of weights by its cumulative sum. A block takes one segment, and carries it
// through shared memory. One thread adds, in the order of NumPy's cumsum, since rounding decides a
// percentile that falls on the edge of a weight.
//
// weights        in/out  all the segments
// starts, sizes  in      [n_segments]
#include "device/prelude.cuh"

extern "C" __global__ void cumulative_weights(
    double* weights, const int64* __restrict__ starts, const int64* __restrict__ sizes) {
  constexpr int TILE = 4 * BLOCK_THREADS;
  __shared__ double tile[TILE];
  double total = 0;
  for (int64 done = 0; done < sizes[blockIdx.x]; done += TILE) {
    double* own = weights + starts[blockIdx.x] + done;
    const int size = min(sizes[blockIdx.x] - done, (int64)TILE);
    for (int i = threadIdx.x; i < size; i += BLOCK_THREADS) tile[i] = own[i];
    __syncthreads();
#pragma unroll 8
    for (int i = 0; i < (threadIdx.x ? 0 : size); ++i) tile[i] = total += tile[i];
    __syncthreads();
    for (int i = threadIdx.x; i < size; i += BLOCK_THREADS) own[i] = tile[i];
  }
}
