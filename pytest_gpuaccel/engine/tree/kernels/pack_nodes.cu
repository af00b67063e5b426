// Writes the grown nodes in scikit-learn's layout and order, tree after tree. Best-first growth
// also stores the children of splits that it never made; those have no number, and are left out. A
// block takes one tree, and its threads stride over the nodes.
//
// records      in   [n_trees][node_capacity]
// sums         in   [n_trees][node_capacity][n_stats]: weighted sums, or medians if `uses_median`
// sizes        in   [n_trees]
// tree_starts  in   [n_trees]: the index of each root in `nodes`
// nodes        out  [n_nodes]; node.cuh says what VARIANT means
// values       out  [n_nodes][n_stats]: scikit-learn's `tree_.value`
#include "device/prelude.cuh"
#include "node.cuh"
#include "records.cuh"

extern "C" __global__ void pack_nodes(
    const NodeRecord* __restrict__ records, const double* __restrict__ sums, int64 node_capacity,
    const TreeSize* __restrict__ sizes, int64 n_stats, int64 uses_median,
    const int64* __restrict__ tree_starts, Node* nodes, double* values) {
  records += blockIdx.x * node_capacity;
  sums += blockIdx.x * node_capacity * n_stats;
  for (int64 i = threadIdx.x; i < sizes[blockIdx.x].stored; i += BLOCK_THREADS) {
    const NodeRecord own = records[i];
    if (own.number == NO_NODE) continue;
    Node node = {NO_CHILD, NO_CHILD, UNDEFINED, UNDEFINED};
    node.impurity = own.impurity;
    node.n_node_samples = own.size;
    node.weighted_n_node_samples = own.weight;
    node.missing_go_to_left = own.missing_go_to_left;
    node.split_kind = own.left == NO_NODE ? SPLIT_LEAF : SPLIT_NUMERIC;
    if (own.left != NO_NODE && records[own.left].number != NO_NODE) {
      node.left_child = records[own.left].number;
      node.right_child = records[own.left + 1].number;
      node.feature = own.feature;
      node.threshold = own.threshold;
    }
    const int64 slot = tree_starts[blockIdx.x] + own.number;
    nodes[slot] = node;
    for (int64 stat = 0; stat < n_stats; ++stat)
      values[slot * n_stats + stat] = sums[i * n_stats + stat] / (uses_median ? 1 : own.weight);
  }
}
