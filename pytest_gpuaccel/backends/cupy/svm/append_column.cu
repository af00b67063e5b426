// Copies sparse rows, and ends each with `value` in the column `last`. A warp takes one row;
// blocks do not cooperate.
extern "C" __global__ void append_column(
    const double* __restrict__ values, const int* __restrict__ columns,
    const count* __restrict__ starts, count rows, count last, double value, double* new_values,
    int* new_columns, count* new_starts) {
  constexpr int WARP = 32;
  const count row = THREAD / WARP;
  if (row > rows) return;
  if (THREAD % WARP == 0) new_starts[row] = starts[row] + row;
  if (row == rows) return;
  const count end = starts[row + 1];
  for (count i = starts[row] + THREAD % WARP; i <= end; i += WARP) {
    new_values[i + row] = i < end ? values[i] : value;
    new_columns[i + row] = i < end ? columns[i] : last;
  }
}
