// Copies sparse rows, and ends each with `value` in the column `last`. A warp takes one row;
// blocks do not cooperate.
#include "device/prelude.cuh"

extern "C" __global__ void append_column(
    const double* __restrict__ values, const int* __restrict__ columns,
    const int64* __restrict__ starts, int64 rows, int64 last, double value, double* new_values,
    int* new_columns, int64* new_starts) {
  const int64 row = GLOBAL_THREAD / WARP_SIZE;
  if (row > rows) return;
  if (GLOBAL_THREAD % WARP_SIZE == 0) new_starts[row] = starts[row] + row;
  if (row == rows) return;
  const int64 end = starts[row + 1];
  for (int64 i = starts[row] + GLOBAL_THREAD % WARP_SIZE; i <= end; i += WARP_SIZE) {
    new_values[i + row] = i < end ? values[i] : value;
    new_columns[i + row] = i < end ? columns[i] : last;
  }
}
