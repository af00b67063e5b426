// Writes the bins of the `chosen` rows of X, or of all, and marks the columns in which one of the
// first `watched` has a missing value. edges[feature] are the bins' upper edges.
// A thread takes one value, or one byte of a row's padding.
#include "device/prelude.cuh"
#include "records.cuh"

extern "C" __global__ void bin_rows(
    const real* __restrict__ X, int64 features, const int* __restrict__ chosen, int64 rows,
    int64 watched, const double* __restrict__ edges, const int* __restrict__ edge_counts,
    int64 missing_bin, int64 width, unsigned char* binned, int* has_missing) {
  const int64 row = GLOBAL_THREAD / width, feature = GLOBAL_THREAD % width;
  if (row >= rows) return;
  int low = 0;
  if (feature < features) {
    const double value = X[(chosen ? chosen[row] : row) * features + feature];
    for (int high = edge_counts[feature]; low < high;) {
      const int middle = (low + high - 1) / 2;
      if (value <= edges[feature * BINS + middle])
        high = middle;
      else
        low = middle + 1;
    }
    if (isnan(value)) low = missing_bin;
    if (isnan(value) && row < watched && !has_missing[feature]) has_missing[feature] = 1;
  }
  binned[GLOBAL_THREAD] = low;
}
