// Lists the first distinct values of each sorted segment. A thread takes one segment, and finds
// each next value by exponential search.
//
// sorted    in   [n_segments][length], with NaN last
// sizes     out  [n_segments]: how many values are not NaN
// distinct  out  [n_segments][BINS], padded with NaN
#include "device/prelude.cuh"
#include "records.cuh"

// Returns the first position from `low` on whose value is greater, or is NaN.
DEVICE int64 upper_bound(const double* values, int64 low, int64 high, double value) {
  while (low < high) {
    const int64 middle = (low + high) / 2;
    if (values[middle] <= value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

extern "C" __global__ void distinct_values(
    const double* __restrict__ sorted, int64 n_segments, int64 length, int64* sizes,
    double* distinct) {
  const int64 segment = GLOBAL_THREAD;
  if (segment >= n_segments) return;
  const double* values = sorted + segment * length;
  const int64 size = sizes[segment] = upper_bound(values, 0, length, INF);
  int64 at = 0;
  for (int i = 0; i < BINS; ++i) {
    distinct[segment * BINS + i] = at < size ? values[at] : __longlong_as_double(-1);
    if (at >= size) continue;
    int64 stride = 1;  // most values are not repeated, so look near first
    while (at + stride < size && values[at + stride] == values[at]) stride *= 2;
    at = upper_bound(values, at + 1, min(at + stride, size), values[at]);
  }
}
