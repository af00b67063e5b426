// Each column's sum and sum of squares of exponential(logarithm(x) - origin), without its NaNs.
// A thread takes one column and every `n_partials`-th row. Blocks do not cooperate:
// reduce_partials finishes the result.
//   X         in   [n_rows][n_columns]
//   settings  in   [3][n_columns]: the exponent from zero up, the exponent below zero, the origin
//   partials  out  [n_partials][2][n_columns]
#include "device/prelude.cuh"
#include "power.cuh"

extern "C" __global__ void power_moments(
    const real* __restrict__ X, int64 n_rows, int64 n_columns, int64 box_cox,
    const double* __restrict__ settings, int64 n_partials, double* partials) {
  const int64 partial = GLOBAL_THREAD / n_columns, column = GLOBAL_THREAD % n_columns;
  if (partial >= n_partials) return;
  const double above = settings[column], below = settings[n_columns + column];
  const double origin = settings[2 * n_columns + column];
  double sum = 0, squares = 0;
  for (int64 row = partial; row < n_rows; row += n_partials) {
    const double x = X[row * n_columns + column];
    if (isnan(x)) continue;
    const double y = exponential(logarithm(x, box_cox) - origin, x < 0 ? below : above);
    sum += y;
    squares += y * y;
  }
  partials[partial * 2 * n_columns + column] = sum;
  partials[(partial * 2 + 1) * n_columns + column] = squares;
}
