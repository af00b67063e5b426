// The mean squared difference between each query and each donor, over the columns that both have.
// It is infinite where they share none. scikit-learn's nan_euclidean distance is the root of this
// times the number of columns.
// A thread takes one donor and QUERIES queries, so that it reads the donor once for them all.
// Blocks do not cooperate.
//   queries    in   [n_queries][n_columns], with NaN for what is missing
//   donors     in   [n_columns][n_donors], likewise
//   distances  out  [n_queries][n_donors]
#include "device/prelude.cuh"

// As in knn_imputer.py.
constexpr int QUERIES = 8;

extern "C" __global__ void nan_distances(
    const real* __restrict__ queries, int64 n_queries, const real* __restrict__ donors,
    int64 n_donors, int64 n_columns, real* distances) {
  const int64 first = GLOBAL_THREAD / n_donors * QUERIES, donor = GLOBAL_THREAD % n_donors;
  if (first >= n_queries) return;
  real sums[QUERIES] = {};
  int counts[QUERIES] = {};
  for (int64 column = 0; column < n_columns; ++column) {
    const real value = donors[column * n_donors + donor];
#pragma unroll
    for (int i = 0; i < QUERIES; ++i) {
      const real difference = queries[min(first + i, n_queries - 1) * n_columns + column] - value;
      if (isnan(difference)) continue;
      sums[i] += difference * difference;
      ++counts[i];
    }
  }
#pragma unroll
  for (int i = 0; i < QUERIES; ++i) {
    if (first + i < n_queries) {
      distances[(first + i) * n_donors + donor] = counts[i] ? sums[i] / counts[i] : (real)INF;
    }
  }
}
