// The update of mini-batch k-means. A centre stays the mean of all the rows that it has been given.
// Over the batch's rows i with label k:
//
//   count'_k = count_k + sum_i w_i
//   c'_k     = (count_k c_k + sum_i w_i x_i) / count'_k     c_k if they have no weight
//   bias_k   = -|c'_k|^2 / 2                                for nearest_centers
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

// Index 0 of `centers` and `statistics` is before the first step, and index s after s steps.
struct Course {
  int64 n_clusters, n_features;
  // [1 + n_steps][n_clusters][n_features]
  real* centers;
  // [1 + n_steps][n_clusters]
  real* biases;
  // [1 + n_steps][N_STATISTICS][n_clusters]
  double* statistics;
};

// The counts are rounded to `real`, in which scikit-learn keeps them. A shift is |c'_k - c_k|^2.
enum Statistic { COUNTS, SHIFTS, INERTIAS, N_STATISTICS };

DEVICE double& statistic(const Course& course, int64 index, Statistic which, int64 cluster) {
  return course.statistics[(index * N_STATISTICS + which) * course.n_clusters + cluster];
}

DEVICE double sum_partials(const double* partials, int64 n_partials, int64 stride) {
  double sum = 0;
#pragma unroll 8
  for (int64 i = 0; i < n_partials; ++i) sum += partials[i * stride];
  return sum;
}

// A warp moves one centre. Each of `partials` has the sums and then the weight. `by_column`, if it
// is not null, is [n_features][n_clusters] and gets the new centre too.
DEVICE void update_center(
    const Course& course, int64 step, int64 cluster, const double* partials, int64 n_partials,
    int64 stride, real* by_column) {
  const int64 n_features = course.n_features, n_clusters = course.n_clusters;
  real* old = course.centers + (step * n_clusters + cluster) * n_features;
  const double weight = sum_partials(partials + n_features, n_partials, stride);
  const double count = statistic(course, step, COUNTS, cluster);
  const double new_count = weight > 0 ? count + weight : count;
  double squared_shift = 0, squared_norm = 0;
#pragma unroll 4
  for (int64 column = LANE; column < n_features; column += WARP_SIZE) {
    const real center = old[column];
    const double sum = count * center + sum_partials(partials + column, n_partials, stride);
    const real mean = weight > 0 ? (real)(sum / new_count) : center;
    old[n_clusters * n_features + column] = mean;
    if (by_column) by_column[column * n_clusters + cluster] = mean;
    squared_shift += ((double)mean - center) * ((double)mean - center);
    squared_norm += (double)mean * mean;
  }
  squared_shift = warp_sum(squared_shift);
  squared_norm = warp_sum(squared_norm);
  if (LANE == 0) {
    statistic(course, step + 1, COUNTS, cluster) = (real)new_count;
    statistic(course, step + 1, SHIFTS, cluster) = squared_shift;
    course.biases[(step + 1) * n_clusters + cluster] = -squared_norm / 2;
  }
}
