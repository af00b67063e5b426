// Inverts a one-hot encoding: for each row and feature, finds which of the feature's columns holds
// the first largest value. Where those columns add up to zero, the result is their number.
// A thread takes one row and one feature. Blocks do not cooperate.
//   X        in   n_rows rows, dense or sparse
//   offsets  in   [n_features + 1], where each feature's columns begin
//   found    out  [n_features][n_rows], counted from the feature's first column
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"

extern "C" __global__ void argmax_by_feature(
    MatrixView<double> X, int64 n_rows, const int64* offsets, int64 n_features, int64* found) {
  if (GLOBAL_THREAD >= n_rows * n_features) return;
  const int64 feature = GLOBAL_THREAD % n_features;
  const RowView<double> row = X.row(GLOBAL_THREAD / n_features);
  const int first = offsets[feature], end = offsets[feature + 1];

  double largest = -INF, sum = 0;
  int argmax = first, next = first;
  const auto consider = [&](int column, double value) {
    if (value > largest) {
      largest = value;
      argmax = column;
    }
  };
  for (int i = row.before(first); i < row.size && row.column(i) < end; ++i) {
    if (row.column(i) > next) consider(next, 0);  // a zero that is not stored
    consider(row.column(i), row.values[i]);
    sum += row.values[i];
    next = row.column(i) + 1;
  }
  if (next < end) consider(next, 0);
  found[feature * n_rows + GLOBAL_THREAD / n_features] = (sum == 0 ? end : argmax) - first;
}
