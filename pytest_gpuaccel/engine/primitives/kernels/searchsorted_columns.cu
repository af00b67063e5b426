// Where each value stands among its column's known values, which ascend, with any NaN last.
// An unknown one gets their number, and its row is left in `strays`.
// A thread takes one value; blocks do not cooperate. VARIANT is the values' type, as in order.py.
#include "device/prelude.cuh"

#if VARIANT == 0
typedef double Value;
#elif VARIANT == 1
typedef long long Value;
#else
typedef unsigned long long Value;
#endif

extern "C" __global__ void searchsorted_columns(
    const Value* __restrict__ values, int64 rows, int64 width, const Value* __restrict__ known,
    const int64* __restrict__ bounds, int64* places, int64* strays) {
  if (GLOBAL_THREAD >= rows * width) return;
  const int64 column = GLOBAL_THREAD % width, first = bounds[column], end = bounds[column + 1];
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
  places[GLOBAL_THREAD] = (is_known ? low : end) - first;
  if (!is_known) strays[column] = GLOBAL_THREAD / width;
}
