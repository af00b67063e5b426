// The number of its column's inner edges that are at most each value.
// A thread takes one value. Blocks do not cooperate.
//   X       in   [size], in rows of n_columns
//   edges   in   each column's, ascending, from its entry of `starts`
//   starts  in   [n_columns + 1]
//   bins    out  [size]
#include "device/prelude.cuh"

extern "C" __global__ void find_bins(
    const real* __restrict__ X, int64 size, int64 n_columns, const double* __restrict__ edges,
    const int64* __restrict__ starts, int* bins) {
  if (GLOBAL_THREAD >= size) return;
  const int64 column = GLOBAL_THREAD % n_columns;
  const double value = X[GLOBAL_THREAD];
  // The outer edges are left out, so that the first and the last bin have no end.
  const double* inner = edges + starts[column] + 1;
  int low = 0;
  for (int high = starts[column + 1] - starts[column] - 2; low < high;) {
    const int middle = (low + high) / 2;
    if (inner[middle] <= value)
      low = middle + 1;
    else
      high = middle;
  }
  bins[GLOBAL_THREAD] = low;
}
