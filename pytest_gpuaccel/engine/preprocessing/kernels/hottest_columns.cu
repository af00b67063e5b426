// found[group][row] = which of a group of adjacent columns holds the row's first largest value; or
// the group's size, where its values add up to zero. The rows are dense or sparse.
// A thread takes one row and one group. Blocks do not cooperate.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"

extern "C" __global__ void hottest_columns(
    const double* values, const int* columns, const int64* starts, int64 rows, int64 width,
    const int64* bounds, int64 groups, int64* found) {
  if (GLOBAL_THREAD >= rows * groups) return;
  const int64 group = GLOBAL_THREAD % groups;
  const RowView<double> row =
      MatrixView<double>{values, columns, starts, width}.row(GLOBAL_THREAD / groups);
  const int first = bounds[group], end = bounds[group + 1];
  double largest = -INF, sum = 0;
  int hottest = first, next = first;
  const auto offer = [&](int column, double value) {
    if (value > largest) largest = value, hottest = column;
  };
  for (int i = row.before(first); i < row.size && row.column(i) < end; ++i) {
    if (row.column(i) > next) offer(next, 0);
    offer(row.column(i), row.values[i]);
    sum += row.values[i];
    next = row.column(i) + 1;
  }
  if (next < end) offer(next, 0);
  found[group * rows + GLOBAL_THREAD / groups] = (sum == 0 ? end : hottest) - first;
}
