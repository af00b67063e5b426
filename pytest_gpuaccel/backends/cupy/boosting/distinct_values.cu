// For each run of `length` sorted values, with NaN last: how many are not NaN, and the first BINS
// distinct ones, after which `distinct` has NaN.
// A thread takes one run, and leaps from each value to the next by bisection.
#include "records.cuh"

// The first place from `low` on whose value is greater, or is NaN.
DEVICE count place_after(const double* values, count low, count high, double value) {
  while (low < high) {
    const count middle = (low + high) / 2;
    if (values[middle] <= value)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

extern "C" __global__ void distinct_values(
    const double* __restrict__ sorted, count runs, count length, count* sizes, double* distinct) {
  const count run = THREAD;
  if (run >= runs) return;
  const double* values = sorted + run * length;
  const count size = sizes[run] = place_after(values, 0, length, INFINITE);
  count at = 0;
  for (int i = 0; i < BINS; ++i) {
    distinct[run * BINS + i] = at < size ? values[at] : __longlong_as_double(-1);
    if (at >= size) continue;
    count reach = 1;  // most values are not repeated, so look near first
    while (at + reach < size && values[at + reach] == values[at]) reach *= 2;
    at = place_after(values, at + 1, min(at + reach, size), values[at]);
  }
}
