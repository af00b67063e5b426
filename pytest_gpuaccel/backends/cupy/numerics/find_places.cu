// Where each value stands among its column's known values, which ascend, with any NaN last.
// An unknown one gets their number, and its row is left in `strays`.
// A thread takes one value; blocks do not cooperate. VARIANT is the values' type, as in order.py.
#if VARIANT == 0
typedef double Value;
#elif VARIANT == 1
typedef long long Value;
#else
typedef unsigned long long Value;
#endif

extern "C" __global__ void find_places(
    const Value* __restrict__ values, count rows, count width, const Value* __restrict__ known,
    const count* __restrict__ bounds, count* places, count* strays) {
  if (THREAD >= rows * width) return;
  const count column = THREAD % width, first = bounds[column], end = bounds[column + 1];
  const Value value = values[THREAD];
  const bool is_nan = VARIANT == 0 && isnan((double)value);
  count low = first;
  for (count high = end - 1; low < high;) {
    const count middle = low + (high - low) / 2;
    if (is_nan || known[middle] < value) low = middle + 1;
    else high = middle;
  }
  const bool is_known = low < end && (is_nan ? isnan((double)known[low]) : known[low] == value);
  places[THREAD] = (is_known ? low : end) - first;
  if (!is_known) strays[column] = THREAD / width;
}
