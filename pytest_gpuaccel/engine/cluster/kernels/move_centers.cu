// Finishes sum_rows_by_label: each centre moves to its cluster's mean, and gets the bias that
// nearest_centers needs. report[cluster] = its weight, and the square of how far it moved.
// A block takes one cluster. A warp adds every eighth lane's partial sums, for 32 columns at a
// time.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

DEVICE double folded(const double* partials, int64 lanes, int64 stride) {
  __shared__ double by_warp[WARPS][WARP_SIZE];
  double sum = 0;
#pragma unroll 8
  for (int64 lane = WARP_ID; lane < lanes; lane += WARPS) sum += partials[lane * stride];
  __syncthreads();
  by_warp[WARP_ID][LANE] = sum;
  __syncthreads();
  sum = 0;
  for (int warp = 0; warp < WARPS; ++warp) sum += by_warp[warp][LANE];
  return sum;
}

extern "C" __global__ void move_centers(
    const real* __restrict__ centers, int64 clusters, int64 columns,
    const double* __restrict__ partials, int64 lanes, real* moved, real* bias, double* report) {
  const int64 cluster = blockIdx.x, stride = clusters * (columns + 1);
  partials += cluster * (columns + 1);
  const double weight = folded(partials + columns, lanes, stride);
  double shift = 0, norm = 0;
  for (int64 first = 0; first < columns; first += WARP_SIZE) {
    const int64 column = first + LANE;
    const real mean = folded(partials + min(column, columns), lanes, stride) / weight;
    if (WARP_ID || column >= columns) continue;
    const double step = mean - centers[cluster * columns + column];
    moved[cluster * columns + column] = mean;
    shift += step * step;
    norm += (double)mean * mean;
  }
  shift = warp_sum(shift), norm = warp_sum(norm);
  if (threadIdx.x == 0)
    bias[cluster] = -norm / 2, report[2 * cluster] = weight, report[2 * cluster + 1] = shift;
}
