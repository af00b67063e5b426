// The update step of Lloyd's iteration, from the partial sums of sum_rows_by_label. Over the rows i
// with label k:
//
//   weight_k = sum_i w_i
//   c'_k     = sum_i w_i x_i / weight_k     NaN for an empty cluster
//   bias_k   = -|c'_k|^2 / 2                for nearest_centers
//
// A block takes one cluster, 32 columns at a time. Each of its warps adds every eighth partial sum.
//
//   centers      in   [n_clusters][n_features] c
//   partials     in   [n_partials][n_clusters][n_features + 1] with the weight last
//   new_centers  out  [n_clusters][n_features] c'
//   bias         out  [n_clusters]
//   statistics   out  [n_clusters][2] weight_k, and |c'_k - c_k|^2
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

// The whole block must call it. Each lane gets the sum of its own column.
DEVICE double sum_partials(const double* partials, int64 n_partials, int64 stride) {
  __shared__ double by_warp[WARPS][WARP_SIZE];
  double sum = 0;
#pragma unroll 8
  for (int64 i = WARP_ID; i < n_partials; i += WARPS) sum += partials[i * stride];
  __syncthreads();
  by_warp[WARP_ID][LANE] = sum;
  __syncthreads();
  sum = 0;
  for (int warp = 0; warp < WARPS; ++warp) sum += by_warp[warp][LANE];
  return sum;
}

extern "C" __global__ void update_centers(
    const real* __restrict__ centers, int64 n_clusters, int64 n_features,
    const double* __restrict__ partials, int64 n_partials, real* new_centers, real* bias,
    double* statistics) {
  const int64 cluster = blockIdx.x, stride = n_clusters * (n_features + 1);
  partials += cluster * (n_features + 1);
  const double weight = sum_partials(partials + n_features, n_partials, stride);
  double squared_shift = 0, squared_norm = 0;
  for (int64 first = 0; first < n_features; first += WARP_SIZE) {
    const int64 column = first + LANE;
    const real mean = sum_partials(partials + min(column, n_features), n_partials, stride) / weight;
    if (WARP_ID || column >= n_features) continue;
    const double shift = mean - centers[cluster * n_features + column];
    new_centers[cluster * n_features + column] = mean;
    squared_shift += shift * shift;
    squared_norm += (double)mean * mean;
  }
  squared_shift = warp_sum(squared_shift);
  squared_norm = warp_sum(squared_norm);
  if (threadIdx.x == 0) {
    bias[cluster] = -squared_norm / 2;
    statistics[2 * cluster] = weight;
    statistics[2 * cluster + 1] = squared_shift;
  }
}
