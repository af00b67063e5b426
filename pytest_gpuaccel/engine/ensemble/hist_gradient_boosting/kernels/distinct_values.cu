// For each run of `length` sorted values, with NaN last: how many are not NaN, and the first BINS
// distinct ones, after which `distinct` has NaN.
// A thread takes one run, and leaps from each value to the next by bisection.
#include "device/prelude.cuh"
#include "records.cuh"

// The first place from `low` on whose value is greater, or is NaN.
DEVICE int64 place_after(const double* values, int64 low, int64 high, double value) {
  while (low < high) {
    const int64 middle = (low + high) / 2;
    if (values[middle] <= value)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

extern "C" __global__ void distinct_values(
    const double* __restrict__ sorted, int64 runs, int64 length, int64* sizes, double* distinct) {
  const int64 run = GLOBAL_THREAD;
  if (run >= runs) return;
  const double* values = sorted + run * length;
  const int64 size = sizes[run] = place_after(values, 0, length, INF);
  int64 at = 0;
  for (int i = 0; i < BINS; ++i) {
    distinct[run * BINS + i] = at < size ? values[at] : __longlong_as_double(-1);
    if (at >= size) continue;
    int64 reach = 1;  // most values are not repeated, so look near first
    while (at + reach < size && values[at + reach] == values[at]) reach *= 2;
    at = place_after(values, at + 1, min(at + reach, size), values[at]);
  }
}
