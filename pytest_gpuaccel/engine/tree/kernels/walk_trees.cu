// Walks each row down each tree. With `leaves`, writes leaves[row][tree]. Otherwise adds
// the leaves' values to totals[row], in the trees' order, as scikit-learn does; with `counts`,
// only for trees that did not draw the row, whose number is added to voters[row].
// A thread takes one row and a few trees at a time, so that its reads overlap.
// VARIANT is one for sparse rows.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "records.cuh"

extern "C" __global__ void walk_trees(
    const float* __restrict__ X, const int* __restrict__ columns, const int64* __restrict__ starts,
    int64 rows, int64 features, const Step* __restrict__ steps,
    const int64* __restrict__ tree_starts, int64 trees, int64* leaves,
    const double* __restrict__ values, int64 channels, double* totals,
    const int* __restrict__ counts, int* voters) {
  constexpr int AT_ONCE = 8;
  const int64 row = GLOBAL_THREAD;
  if (row >= rows) return;
  const RowView<float> x =
      MatrixView<float>{X, columns, VARIANT ? starts : nullptr, features}.row(row);
  for (int64 first = 0; first < trees; first += AT_ONCE) {
    int at[AT_ONCE];
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) at[j] = tree_starts[min(first + j, trees - 1)];
    for (bool moving = true; moving;) {
      moving = false;
#pragma unroll
      for (int j = 0; j < AT_ONCE; ++j) {
        const Step step = steps[at[j]];
        const int feature = step.feature_and_missing_left >> 1;
        const float value = VARIANT ? x.find(feature) : x.values[feature];
        const bool goes_left =
            isnan(value) ? step.feature_and_missing_left & 1 : value <= step.threshold;
        if (step.left >= 0) at[j] = goes_left ? step.left : step.right, moving = true;
      }
    }
    unsigned voting = 0;
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) {
      const int64 tree = first + j;
      if (tree >= trees) break;
      if (leaves) leaves[row * trees + tree] = at[j] - tree_starts[tree];
      voting |= (!counts || !counts[tree * rows + row]) << j;
    }
    if (voters) voters[row] += __popc(voting);
    for (int64 channel = 0; totals && channel < channels; ++channel) {
      double total = totals[row * channels + channel];
#pragma unroll
      for (int j = 0; j < AT_ONCE; ++j)
        if (voting >> j & 1) total += values[at[j] * channels + channel];
      totals[row * channels + channel] = total;
    }
  }
}
