// The least and the greatest value in each column of each range of rows. Range i has the rows from
// starts[i] to starts[i + 1], or without `starts` those from i * step to (i + 1) * step.
//
// A warp takes one range. Blocks do not cooperate.
//
//   lows, highs          in   [n_rows][width]: the rows twice, or the bounds of smaller ranges
//   starts               in   [n_ranges + 1], or null
//   new_lows, new_highs  out  [n_ranges][width]
#include "device/prelude.cuh"

extern "C" __global__ void bound_ranges(
    const double* __restrict__ lows, const double* __restrict__ highs, int64 width,
    const int* __restrict__ starts, int64 step, int64 n_ranges, double* new_lows,
    double* new_highs) {
  const int64 range = GLOBAL_THREAD / WARP_SIZE;
  if (range >= n_ranges) return;
  const int64 start = starts ? starts[range] : range * step;
  const int64 end = starts ? starts[range + 1] : start + step;
  for (int64 column = 0; column < width; ++column) {
    double low = INF, high = -INF;
    for (int64 row = start + LANE; row < end; row += WARP_SIZE) {
      low = fmin(low, lows[row * width + column]);
      high = fmax(high, highs[row * width + column]);
    }
    for (int flip = 1; flip < WARP_SIZE && flip < end - start; flip *= 2) {
      low = fmin(low, __shfl_xor_sync(FULL_MASK, low, flip));
      high = fmax(high, __shfl_xor_sync(FULL_MASK, high, flip));
    }
    if (LANE == 0) {
      new_lows[range * width + column] = low;
      new_highs[range * width + column] = high;
    }
  }
}
