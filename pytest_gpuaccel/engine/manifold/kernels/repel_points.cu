// pushes[point][lane] = the sum, over other points, of likeness squared times the gap between them.
// totals[block] = the block's sum of likenesses. move_points adds up both.
// A block takes 256 points, one for each thread, and every `lanes`-th tile of 256 others.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "student.cuh"

extern "C" __global__ void repel_points(
    const Place* __restrict__ places, int64 points, int64 lanes, Place* pushes, double* totals) {
  __shared__ Place tile[BLOCK_THREADS];
  __shared__ double by_warp[WARPS];
  const int64 lane = blockIdx.x % lanes, first_own = blockIdx.x / lanes * BLOCK_THREADS;
  const int64 point = first_own + threadIdx.x;
  const Place own = places[min(point, points - 1)];
  double total = 0, push[DIMENSIONS] = {};
  for (int64 first = lane * BLOCK_THREADS; first < points; first += lanes * BLOCK_THREADS) {
    const int size = min(points - first, (int64)BLOCK_THREADS);
    __syncthreads();
    if (threadIdx.x < size) tile[threadIdx.x] = places[first + threadIdx.x];
    __syncthreads();
    if (point >= points) continue;
    real tile_total = 0, tile_push[DIMENSIONS] = {};
    const auto add = [&](int other) {
      Place gap;
      const real alike = likeness(own, tile[other], gap), square = alike * alike;
      tile_total += alike;
#pragma unroll
      for (int d = 0; d < DIMENSIONS; ++d) tile_push[d] += square * gap.at[d];
    };
    if (size == BLOCK_THREADS && first != first_own) {
#pragma unroll 16
      for (int other = 0; other < BLOCK_THREADS; ++other) add(other);
    } else {
#pragma unroll 4
      for (int other = 0; other < size; ++other)
        if (first + other != point) add(other);
    }
    total += tile_total;
    for (int d = 0; d < DIMENSIONS; ++d) push[d] += tile_push[d];
  }
  for (int d = 0; d < DIMENSIONS && point < points; ++d)
    pushes[point * lanes + lane].at[d] = push[d];
  if (first_own + WARP_ID * WARP_SIZE < points) total = warp_sum(total);
  if (LANE == 0) by_warp[WARP_ID] = total;
  __syncthreads();
  if (threadIdx.x) return;
  for (int warp = 1; warp < WARPS; ++warp) total += by_warp[warp];
  totals[blockIdx.x] = total;
}
