// Writes grown nodes in scikit-learn's layout and by their numbers, tree after tree. Best-first
// growth also stores the children of splits that it never made; those have no number.
// A block takes one tree, and its threads stride over the nodes.
#include "device/prelude.cuh"
#include "node.cuh"
#include "records.cuh"

extern "C" __global__ void pack_nodes(
    const NodeRecord* __restrict__ records, const double* __restrict__ sums, int64 node_capacity,
    const TreeSize* __restrict__ sizes, int64 channels, int64 by_median,
    const int64* __restrict__ tree_starts, Node* nodes, double* values) {
  records += blockIdx.x * node_capacity, sums += blockIdx.x * node_capacity * channels;
  for (int64 i = threadIdx.x; i < sizes[blockIdx.x].stored; i += BLOCK_THREADS) {
    const NodeRecord own = records[i];
    if (own.number == NO_NODE) continue;
    Node node = {NO_CHILD, NO_CHILD, UNDEFINED, UNDEFINED};
    node.impurity = own.impurity, node.size = own.size, node.weight = own.weight;
    node.missing_left = own.missing_left,
    node.split_kind = own.left == NO_NODE ? SPLIT_LEAF : SPLIT_NUMERIC;
    if (own.left != NO_NODE && records[own.left].number != NO_NODE) {
      node.left = records[own.left].number, node.right = records[own.left + 1].number;
      node.feature = own.feature, node.threshold = own.threshold;
    }
    const int64 slot = tree_starts[blockIdx.x] + own.number;
    nodes[slot] = node;
    for (int64 channel = 0; channel < channels; ++channel)
      values[slot * channels + channel] =
          sums[i * channels + channel] / (by_median ? 1 : own.weight);
  }
}
