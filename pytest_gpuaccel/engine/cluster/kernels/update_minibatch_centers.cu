// The update of mini-batch k-means, from the partial sums of sum_rows_by_label. A centre stays the
// mean of all the rows that it has been given. Over the batch's rows i with label k:
//
//   count'_k = count_k + sum_i w_i
//   c'_k     = (count_k c_k + sum_i w_i x_i) / count'_k     c_k if they have no weight
//   bias_k   = -|c'_k|^2 / 2                                for nearest_centers
//
// A warp takes one cluster.
//
//   old, updated  in, out  see Clusters
//   partials      in       [n_partials][n_clusters][n_features + 1] with the weight last
//   bias          out      [n_clusters]
//   shifts        out      [n_clusters] |c'_k - c_k|^2
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

struct Clusters {
  // [n_clusters][n_features]
  real* centers;
  // [n_clusters] They are rounded to `real`, in which scikit-learn keeps them.
  double* counts;
};

DEVICE double sum_partials(const double* partials, int64 n_partials, int64 stride) {
  double sum = 0;
#pragma unroll 8
  for (int64 i = 0; i < n_partials; ++i) sum += partials[i * stride];
  return sum;
}

extern "C" __global__ void update_minibatch_centers(
    Clusters old, int64 n_clusters, int64 n_features, const double* __restrict__ partials,
    int64 n_partials, Clusters updated, real* bias, double* shifts) {
  const int64 cluster = GLOBAL_THREAD / WARP_SIZE, stride = n_clusters * (n_features + 1);
  // Spare warps leave as a whole, so the shuffles miss no lane.
  if (cluster >= n_clusters) return;
  partials += cluster * (n_features + 1);
  const double weight = sum_partials(partials + n_features, n_partials, stride);
  const double count = old.counts[cluster], new_count = weight > 0 ? count + weight : count;
  double squared_shift = 0, squared_norm = 0;
#pragma unroll 4
  for (int64 column = LANE; column < n_features; column += WARP_SIZE) {
    const real center = old.centers[cluster * n_features + column];
    const double sum = count * center + sum_partials(partials + column, n_partials, stride);
    const real mean = weight > 0 ? (real)(sum / new_count) : center;
    updated.centers[cluster * n_features + column] = mean;
    squared_shift += ((double)mean - center) * ((double)mean - center);
    squared_norm += (double)mean * mean;
  }
  squared_shift = warp_sum(squared_shift);
  squared_norm = warp_sum(squared_norm);
  if (LANE == 0) {
    updated.counts[cluster] = (real)new_count;
    bias[cluster] = -squared_norm / 2;
    shifts[cluster] = squared_shift;
  }
}
