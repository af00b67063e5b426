// out[row][offset + column] = (X[row][column] - mean[column]) * sqrt(weights[row]), in doubles.
// A thread takes one column and every `row_step`-th row. Blocks do not cooperate.
//   X        in   [n_rows][n_columns]
//   mean     in   [n_columns]
//   weights  in   [n_rows], or null
//   out      out  [n_rows][out_columns], of which it fills n_columns from `offset`
#include "device/prelude.cuh"

extern "C" __global__ void center_rows(
    const real* __restrict__ X, int64 n_rows, int64 n_columns, const double* __restrict__ mean,
    const double* __restrict__ weights, int64 row_step, int64 offset, int64 out_columns,
    double* out) {
  const int64 first_row = GLOBAL_THREAD / n_columns, column = GLOBAL_THREAD % n_columns;
  if (first_row >= row_step) return;
  const double origin = mean[column];
#pragma unroll 4
  for (int64 row = first_row; row < n_rows; row += row_step) {
    const double deviation = X[row * n_columns + column] - origin;
    out[row * out_columns + offset + column] = weights ? deviation * sqrt(weights[row]) : deviation;
  }
}
