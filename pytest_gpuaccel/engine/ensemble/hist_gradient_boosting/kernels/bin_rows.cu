// Maps values to bins, as scikit-learn's `_map_to_bins` does: a value's bin is the first whose
// threshold it does not exceed. A thread takes one value, or one byte of a row's padding.
//
// X             in      rows of n_features values
// row_indices   in      [n_rows], or null: the rows of X to take
// thresholds    in      [n_features][BINS]: the bins' upper edges
// n_thresholds  in      [n_features]
// binned        out     [n_rows][width]
// has_missing   in/out  [n_features]: set to 1 if a training row has NaN there
#include "device/prelude.cuh"
#include "records.cuh"

struct BinningShape {
  int64 n_rows, n_features;
  int64 width;            // of a binned row, with its padding
  int64 n_training_rows;  // the first rows, whose missing values set `has_missing`
};

extern "C" __global__ void bin_rows(
    const BinningShape shape, const real* __restrict__ X, const int* __restrict__ row_indices,
    const double* __restrict__ thresholds, const int* __restrict__ n_thresholds, int64 missing_bin,
    unsigned char* binned, int* has_missing) {
  const int64 row = GLOBAL_THREAD / shape.width, feature = GLOBAL_THREAD % shape.width;
  if (row >= shape.n_rows) return;
  int low = 0;
  if (feature < shape.n_features) {
    const double value = X[(row_indices ? row_indices[row] : row) * shape.n_features + feature];
    for (int high = n_thresholds[feature]; low < high;) {
      const int middle = (low + high - 1) / 2;
      if (value <= thresholds[feature * BINS + middle]) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    if (isnan(value)) low = missing_bin;
    if (isnan(value) && row < shape.n_training_rows && !has_missing[feature]) {
      has_missing[feature] = 1;
    }
  }
  binned[GLOBAL_THREAD] = low;
}
