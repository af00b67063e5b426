// Writes grown nodes in scikit-learn's layout and its depth-first order, tree after tree. In that
// order a node follows all that start before it, and those above it that start at the same place.
// A thread takes one node; blocks do not cooperate.
#include "node.cuh"
#include "records.cuh"

extern "C" __global__ void number_nodes(
    const Grown* __restrict__ grown, const double* __restrict__ sums, count grown_count,
    count channels, count by_median, const int* __restrict__ first_nodes, count rows,
    const count* __restrict__ tree_starts, Node* nodes, double* values, int* depths) {
  if (THREAD >= grown_count) return;
  const Grown own = grown[THREAD];
  const int* before = first_nodes + own.tree * rows + own.start;
  const count number = *before + own.lefts, slot = tree_starts[own.tree] + number;
  Node node = {NO_CHILD, NO_CHILD, UNDEFINED, UNDEFINED};
  node.impurity = own.impurity, node.size = own.size, node.weight = own.weight;
  if (own.left_size) {
    node.left = number + 1, node.right = before[own.left_size];
    node.feature = own.feature, node.threshold = own.threshold;
    node.missing_left = own.missing_left, node.split_kind = SPLIT_NUMERIC;
  } else {
    node.split_kind = SPLIT_LEAF;
    atomicMax(depths + own.tree, own.depth);
  }
  nodes[slot] = node;
  for (count channel = 0; channel < channels; ++channel)
    values[slot * channels + channel] = sums[THREAD * channels + channel] / (by_median ? 1 : own.weight);
}
