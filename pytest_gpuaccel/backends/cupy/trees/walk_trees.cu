// Walks each row down each tree. With `leaves`, writes leaves[row][tree]. Otherwise adds
// the leaves' values to totals[row], in the trees' order, as scikit-learn does; with `counts`,
// only for trees that did not draw the row, whose number is added to voters[row].
// A thread takes one row and a few trees at a time, so that its reads overlap.
// VARIANT is one for sparse rows.
#include "../numerics/rows.cuh"
#include "records.cuh"

extern "C" __global__ void walk_trees(
    const float* __restrict__ X, const int* __restrict__ columns, const count* __restrict__ starts,
    count rows, count features, const Step* __restrict__ steps,
    const count* __restrict__ tree_starts, count trees, count* leaves,
    const double* __restrict__ values, count channels, double* totals,
    const int* __restrict__ counts, int* voters) {
  constexpr int AT_ONCE = 8;
  const count row = THREAD;
  if (row >= rows) return;
  const Row<float> x = Matrix<float>{X, columns, VARIANT ? starts : nullptr, features}.row(row);
  for (count first = 0; first < trees; first += AT_ONCE) {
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
        const bool goes_left = isnan(value) ? step.feature_and_missing_left & 1 : value <= step.threshold;
        if (step.left >= 0) at[j] = goes_left ? step.left : step.right, moving = true;
      }
    }
    unsigned voting = 0;
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) {
      const count tree = first + j;
      if (tree >= trees) break;
      if (leaves) leaves[row * trees + tree] = at[j] - tree_starts[tree];
      voting |= (!counts || !counts[tree * rows + row]) << j;
    }
    if (voters) voters[row] += __popc(voting);
    for (count channel = 0; totals && channel < channels; ++channel) {
      double total = totals[row * channels + channel];
#pragma unroll
      for (int j = 0; j < AT_ONCE; ++j)
        if (voting >> j & 1) total += values[at[j] * channels + channel];
      totals[row * channels + channel] = total;
    }
  }
}
