// Writes picked[run][share] for runs of sorted values, rounding as NumPy and scikit-learn do.
// `totals` are the running totals of the values' weights, or null. A thread takes one result.
#include "device/prelude.cuh"

// In the order of percentiles.py.
enum Method { LINEAR, MEDIAN, MIDPOINT, AVERAGED };

DEVICE double between(double low, double high, double part) {
  const double span = high - low;
  return part < 0.5 ? low + __dmul_rn(span, part) : high - __dmul_rn(span, 1 - part);
}

DEVICE double by_place(const double* values, int64 size, double share, int64 method) {
  if (method == MEDIAN) return (values[(size - 1) / 2] + values[size / 2]) / 2;
  const double place = method == AVERAGED ? __dmul_rn(size, share) - 1 : __dmul_rn(size - 1, share);
  const int64 below = floor(place);
  double part = place - below;
  if (method == MIDPOINT) part = part ? 0.5 : 0;
  if (method == AVERAGED) part = part ? 1 : 0.5;
  return between(values[min(max(below, 0LL), size - 1)], values[min(below + 1, size - 1)], part);
}

DEVICE double by_weight(
    const double* values, const double* totals, int64 size, double share, int64 method) {
  constexpr double EPSILON = 2.220446049250313e-16;
  const double wanted = __dmul_rn(share, totals[size - 1]);
  int64 low = 0;
  for (int64 high = size; low < high;) {
    const int64 middle = (low + high) / 2;
    if (wanted ? totals[middle] < wanted : totals[middle] <= 0)
      low = middle + 1;
    else
      high = middle;
  }
  low = min(low, size - 1);
  if (method != AVERAGED || totals[low] - wanted > EPSILON) return values[low];
  return (values[low] + values[min(low + 1, size - 1)]) / 2;
}

extern "C" __global__ void pick_percentiles(
    const double* __restrict__ sorted, const double* __restrict__ totals,
    const int64* __restrict__ starts, const int64* __restrict__ sizes, int64 runs,
    const double* __restrict__ shares, int64 share_count, int64 method, double* picked) {
  const int64 run = GLOBAL_THREAD / share_count;
  if (run >= runs) return;
  const int64 start = starts[run], size = sizes[run];
  const double share = shares[GLOBAL_THREAD % share_count];
  picked[GLOBAL_THREAD] = !size    ? 0
                          : totals ? by_weight(sorted + start, totals + start, size, share, method)
                                   : by_place(sorted + start, size, share, method);
}
