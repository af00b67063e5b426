// Reduces scikit-learn's nodes to the fields that traversal needs. A user can edit a tree, so a
// node that would lead out of its tree, out of the row or into a cycle becomes a leaf and is
// reported. So is a categorical split. A block takes one tree, and its threads stride over the
// nodes.
//
// nodes        in   [n_nodes]: all trees' nodes; node.cuh says what VARIANT means
// tree_starts  in   [n_trees + 1]: the index of each root, and then n_nodes
// compact      out  [n_nodes]
// is_invalid   out  [1]: set to 1 for such a node, and otherwise left alone
#include "device/prelude.cuh"
#include "node.cuh"
#include "records.cuh"

extern "C" __global__ void compact_nodes(
    const Node* __restrict__ nodes, const int64* __restrict__ tree_starts, int64 n_features,
    CompactNode* compact, int* is_invalid) {
  const int64 start = tree_starts[blockIdx.x], size = tree_starts[blockIdx.x + 1] - start;
  for (int64 number = threadIdx.x; number < size; number += BLOCK_THREADS) {
    const Node& node = nodes[start + number];
    const bool is_valid = min(node.left_child, node.right_child) > number &&
                          max(node.left_child, node.right_child) < size && node.feature >= 0 &&
                          node.feature < n_features &&
                          (!VARIANT || node.split_kind == SPLIT_NUMERIC);
    if (!is_valid && node.left_child != NO_CHILD) *is_invalid = 1;
    // Rounded down, a threshold divides float32 values as it did.
    compact[start + number] =
        is_valid ? CompactNode{__double2float_rd(node.threshold),
                               2 * (int)node.feature + (node.missing_go_to_left != 0),
                               (int)(start + node.left_child), (int)(start + node.right_child)}
                 : CompactNode{0, 0, -1, -1};
  }
}
