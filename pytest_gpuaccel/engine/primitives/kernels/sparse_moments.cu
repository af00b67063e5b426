// As column_moments, over the stored values of each row of a transposed sparse matrix. The weight
// of those that are NaN comes first, so that the host can tell the weight of the zeros.
// A thread takes every `lanes`-th value of one row. Blocks do not cooperate: reduce_partials
// finishes partials[lane][statistic][row].
#include "device/prelude.cuh"

extern "C" __global__ void sparse_moments(
    const real* __restrict__ values, const int* __restrict__ columns,
    const int64* __restrict__ starts, int64 rows, const double* __restrict__ weights,
    const double* __restrict__ shift, int64 lanes, double* partials) {
  const int64 row = GLOBAL_THREAD / lanes, lane = GLOBAL_THREAD % lanes;
  if (row >= rows) return;
  const double origin = shift[row];
  double missing = 0, total = 0, sum = 0, squares = 0, low = INF, high = -INF;
  for (int64 i = starts[row] + lane; i < starts[row + 1]; i += lanes) {
    const double value = values[i], weight = weights ? weights[columns[i]] : 1.0;
    const double deviation = value - origin;
    if (isnan(value)) {
      missing += weight;
      continue;
    }
    total += weight;
    sum += weight * deviation;
    squares += weight * deviation * deviation;
    low = fmin(low, value);
    high = fmax(high, value);
  }
  const double found[] = {missing, total, sum, squares, low, -high};
  for (int statistic = 0; statistic < 6; ++statistic)
    partials[(lane * 6 + statistic) * rows + row] = found[statistic];
}
