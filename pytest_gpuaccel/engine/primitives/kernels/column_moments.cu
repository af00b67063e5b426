// Weighted moments and extremes of each column, around `shift`, skipping NaN.
// A thread takes one column and every `lanes`-th row, so that a warp reads adjacent values.
// Blocks do not cooperate: reduce_partials finishes partials[lane][statistic][column].
#include "device/prelude.cuh"

extern "C" __global__ void column_moments(
    const real* __restrict__ X, int64 rows, int64 columns, const double* __restrict__ weights,
    const double* __restrict__ shift, int64 lanes, double* partials) {
  const int64 lane = GLOBAL_THREAD / columns, column = GLOBAL_THREAD % columns;
  if (lane >= lanes) return;
  const double origin = shift ? shift[column] : 0.0;
  double total = 0, sum = 0, squares = 0, low = INF, high = -INF;
#pragma unroll 4
  for (int64 row = lane; row < rows; row += lanes) {
    const double value = X[row * columns + column];
    const double weight = weights ? weights[row] : 1.0;
    if (!isnan(value)) {
      const double deviation = value - origin;
      total += weight;
      sum += weight * deviation;
      squares += weight * deviation * deviation;
      low = fmin(low, value);
      high = fmax(high, value);
    }
  }
  double* out = partials + lane * 5 * columns + column;
  out[0] = total;
  out[columns] = sum;
  out[2 * columns] = squares;
  out[3 * columns] = low;
  out[4 * columns] = -high;  // negated, so that both extremes fold as minima
}
