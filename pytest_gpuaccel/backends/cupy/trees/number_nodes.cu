// Writes grown nodes in scikit-learn's layout and its depth-first order, tree after tree. In that
// order a node follows all that start before it, and those above it that start at the same place.
// A thread takes one node; blocks do not cooperate.
#include "records.cuh"

extern "C" __global__ void number_nodes(
    const Grown* __restrict__ grown, const double* __restrict__ sums, count grown_count,
    count channels, count by_median, const int* __restrict__ first_nodes, count rows,
    const count* __restrict__ tree_starts, Node* nodes, double* values, int* depths) {
  constexpr int NO_CHILD = -1, UNDEFINED = -2;
  if (THREAD >= grown_count) return;
  const Grown own = grown[THREAD];
  const int* before = first_nodes + own.tree * rows + own.start;
  const count number = *before + own.lefts, slot = tree_starts[own.tree] + number;
  if (own.left_size) {
    nodes[slot] = {number + 1, before[own.left_size], own.feature, own.threshold, own.impurity,
                   own.size, own.weight, (unsigned char)own.missing_left};
  } else {
    nodes[slot] = {NO_CHILD, NO_CHILD, UNDEFINED, UNDEFINED, own.impurity, own.size, own.weight};
    atomicMax(depths + own.tree, own.depth);
  }
  for (count channel = 0; channel < channels; ++channel)
    values[slot * channels + channel] = sums[THREAD * channels + channel] / (by_median ? 1 : own.weight);
}
