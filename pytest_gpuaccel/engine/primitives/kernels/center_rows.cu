// out[row][offset + column] = (X[row][column] - mean[column]) * sqrt(weights[row]), in float64,
// or with VARIANT 1 in float32. The mean is then subtracted in two parts, to keep its digits.
// A thread takes one column and every `row_step`-th row. Blocks do not cooperate.
//   X        in   [n_rows][n_columns]
//   mean     in   [n_columns]
//   weights  in   [n_rows], or null
//   out      out  [n_rows][out_columns], of which it fills n_columns from `offset`
#include "device/prelude.cuh"

#if VARIANT
typedef real Deviation;
typedef float Result;
#else
typedef double Deviation;
typedef double Result;
#endif

extern "C" __global__ void center_rows(
    const real* __restrict__ X, int64 n_rows, int64 n_columns, const double* __restrict__ mean,
    const double* __restrict__ weights, int64 row_step, int64 offset, int64 out_columns,
    Result* out) {
  const int64 first_row = GLOBAL_THREAD / n_columns, column = GLOBAL_THREAD % n_columns;
  if (first_row >= row_step) return;
  const Deviation origin = mean[column], rest = mean[column] - origin;
#pragma unroll 4
  for (int64 row = first_row; row < n_rows; row += row_step) {
    const Deviation rough = X[row * n_columns + column] - origin;
    const Result deviation = VARIANT ? rough - rest : rough;
    out[row * out_columns + offset + column] =
        weights ? deviation * sqrt((Result)weights[row]) : deviation;
  }
}
