// Computes quantiles of sorted segments, rounding as NumPy and scikit-learn do.
// A thread takes one result.
//
// sorted         in   all the segments
// cumulative     in   as long as `sorted`, or null: each segment's cumulative weights
// starts, sizes  in   [n_segments]
// quantiles      in   [n_quantiles], from 0 to 1
// results        out  [n_segments][n_quantiles]; 0 for an empty segment
#include "device/prelude.cuh"

// In the order of percentiles.py.
enum Method { LINEAR, MEDIAN, MIDPOINT, AVERAGED };

DEVICE double lerp(double low, double high, double fraction) {
  const double span = high - low;
  return fraction < 0.5 ? low + __dmul_rn(span, fraction) : high - __dmul_rn(span, 1 - fraction);
}

DEVICE double unweighted_quantile(const double* values, int64 size, double quantile, int64 method) {
  if (method == MEDIAN) return (values[(size - 1) / 2] + values[size / 2]) / 2;
  const double position =
      method == AVERAGED ? __dmul_rn(size, quantile) - 1 : __dmul_rn(size - 1, quantile);
  const int64 below = floor(position);
  double fraction = position - below;
  if (method == MIDPOINT) fraction = fraction ? 0.5 : 0;
  if (method == AVERAGED) fraction = fraction ? 1 : 0.5;
  return lerp(values[min(max(below, 0LL), size - 1)], values[min(below + 1, size - 1)], fraction);
}

DEVICE double weighted_quantile(
    const double* values, const double* cumulative, int64 size, double quantile, int64 method) {
  constexpr double EPSILON = 2.220446049250313e-16;
  const double wanted = __dmul_rn(quantile, cumulative[size - 1]);
  int64 low = 0;
  for (int64 high = size; low < high;) {
    const int64 middle = (low + high) / 2;
    if (wanted ? cumulative[middle] < wanted : cumulative[middle] <= 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  low = min(low, size - 1);
  if (method != AVERAGED || cumulative[low] - wanted > EPSILON) return values[low];
  return (values[low] + values[min(low + 1, size - 1)]) / 2;
}

extern "C" __global__ void pick_percentiles(
    const double* __restrict__ sorted, const double* __restrict__ cumulative,
    const int64* __restrict__ starts, const int64* __restrict__ sizes, int64 n_segments,
    const double* __restrict__ quantiles, int64 n_quantiles, int64 method, double* results) {
  const int64 segment = GLOBAL_THREAD / n_quantiles;
  if (segment >= n_segments) return;
  const int64 start = starts[segment], size = sizes[segment];
  const double quantile = quantiles[GLOBAL_THREAD % n_quantiles];
  results[GLOBAL_THREAD] =
      !size        ? 0
      : cumulative ? weighted_quantile(sorted + start, cumulative + start, size, quantile, method)
                   : unweighted_quantile(sorted + start, size, quantile, method);
}
