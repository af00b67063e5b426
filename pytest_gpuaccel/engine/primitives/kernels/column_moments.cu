// Weighted moments of each column around `shift`, and its extremes, without its NaNs.
// A thread takes one column and every `n_partials`-th row, so that a warp reads adjacent values.
// Blocks do not cooperate: reduce_partials finishes the result.
//   X         in   [n_rows][n_columns]
//   weights   in   [n_rows], or null
//   shift     in   [n_columns], or null
//   partials  out  [n_partials][5][n_columns]: weight, sum, sum of squares, minimum, -maximum
#include "device/prelude.cuh"

extern "C" __global__ void column_moments(
    const real* __restrict__ X, int64 n_rows, int64 n_columns, const double* __restrict__ weights,
    const double* __restrict__ shift, int64 n_partials, double* partials) {
  const int64 partial = GLOBAL_THREAD / n_columns, column = GLOBAL_THREAD % n_columns;
  if (partial >= n_partials) return;
  const double origin = shift ? shift[column] : 0.0;
  // Counts and extremes need no float64, which on most GPUs would take longer than the reading.
  double total = 0, sum = 0, squares = 0;
  real low = INF, high = -INF;
  int64 count = 0;
  const auto for_values = [&](auto add) {
#pragma unroll 4
    for (int64 row = partial; row < n_rows; row += n_partials) {
      const real value = X[row * n_columns + column];
      if (isnan(value)) continue;
      add(row, value - origin);
      low = fmin(low, value);
      high = fmax(high, value);
    }
  };
  if (weights) {
    for_values([&](int64 row, double deviation) {
      total += weights[row];
      sum += weights[row] * deviation;
      squares += weights[row] * deviation * deviation;
    });
  } else {
    for_values([&](int64, double deviation) {
      ++count;
      sum += deviation;
      squares += deviation * deviation;
    });
  }
  double* out = partials + partial * 5 * n_columns + column;
  out[0] = total + count;
  out[n_columns] = sum;
  out[2 * n_columns] = squares;
  out[3 * n_columns] = low;
  out[4 * n_columns] = -high;  // negated, so that both extremes are reduced as minima
}
