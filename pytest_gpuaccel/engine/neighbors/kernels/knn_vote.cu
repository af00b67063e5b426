// Computes class votes or weighted means over each query's neighbours i:
//
//   with classes:  votes[class] = sum_i w_i [y_i = class] / sum_i w_i
//   without:       votes[0]     = sum_i w_i y_i / sum_i w_i
//
// w_i is 1, or with `distances` 1 / d_i; but neighbours at distance 0 share all the weight.
//
// A thread takes one query and one output.
//
//   distances  in      [n_queries][n_neighbors] nearest first, or null
//   indices    in      [n_queries][n_neighbors]
//   targets    in      [n_points][n_outputs] values, or the classes' numbers
//   n_classes  in      0 for regression
//   votes      in/out  [n_queries][n_outputs][max(n_classes, 1)], which must start at zero
#include "device/prelude.cuh"

extern "C" __global__ void knn_vote(
    const double* __restrict__ distances, const int64* __restrict__ indices, int64 n_queries,
    int64 n_neighbors, const double* __restrict__ targets, int64 n_outputs, int64 n_classes,
    double* votes) {
  const int64 query = GLOBAL_THREAD / n_outputs, output = GLOBAL_THREAD % n_outputs;
  const int64 n_values = n_classes ? n_classes : 1;
  if (query >= n_queries) return;
  double* result = votes + GLOBAL_THREAD * n_values;
  const bool has_zero_distance = distances && isinf(1 / distances[query * n_neighbors]);
  double total = 0;
  for (int64 i = query * n_neighbors; i < (query + 1) * n_neighbors; ++i) {
    const double weight = !distances          ? 1.0
                          : has_zero_distance ? (double)isinf(1 / distances[i])
                                              : 1 / distances[i];
    const double target = targets[indices[i] * n_outputs + output];
    if (n_classes) {
      result[(int64)target] += weight;
    } else {
      *result += weight * target;
    }
    total += weight;
  }
  for (int64 i = 0; i < n_values; ++i) result[i] /= total;
}
