// Finds each value's index among its column's known values. An unknown one gets their number.
// A thread takes one value. Blocks do not cooperate. VARIANT is the values' type, as in sorting.py.
//   values        in   [n_rows][n_columns]
//   known         in   each column's known values in turn, ascending with any NaN last
//   offsets       in   [n_columns + 1], where each column's begin
//   indices       out  [n_rows][n_columns]
//   unknown_rows  out  [n_columns], some row that has an unknown value; unchanged if none has
#include "device/prelude.cuh"

#if VARIANT == 0
typedef double Value;
#elif VARIANT == 1
typedef long long Value;
#else
typedef unsigned long long Value;
#endif

extern "C" __global__ void searchsorted_columns(
    const Value* __restrict__ values, int64 n_rows, int64 n_columns,
    const Value* __restrict__ known, const int64* __restrict__ offsets, int64* indices,
    int64* unknown_rows) {
  if (GLOBAL_THREAD >= n_rows * n_columns) return;
  const int64 column = GLOBAL_THREAD % n_columns, first = offsets[column],
              end = offsets[column + 1];
  const Value value = values[GLOBAL_THREAD];
  const bool is_nan = VARIANT == 0 && isnan((double)value);
  int64 low = first;
  for (int64 high = end - 1; low < high;) {
    const int64 middle = low + (high - low) / 2;
    if (is_nan || known[middle] < value)
      low = middle + 1;
    else
      high = middle;
  }
  const bool is_known = low < end && (is_nan ? isnan((double)known[low]) : known[low] == value);
  indices[GLOBAL_THREAD] = (is_known ? low : end) - first;
  if (!is_known) unknown_rows[column] = GLOBAL_THREAD / n_columns;
}
