// Finds each binned row's leaf in the tree that was just grown. It either records the leaf, or adds
// learning_rate * the leaf's value to the row's raw prediction. A thread takes one row.
//
// tree, nodes      in      the tree
// binned           in      [n_rows][n_groups * FEATURES_PER_GROUP]
// leaves           out     [n_rows], or null to update `raw_predictions`
// values           in      [n_nodes], or null: values that replace the nodes' own
// raw_predictions  in/out  [n_rows]
#include "device/prelude.cuh"
#include "records.cuh"

extern "C" __global__ void apply_tree(
    const TreeState* __restrict__ tree, const Node* __restrict__ nodes,
    const unsigned char* __restrict__ binned, int64 n_rows, int* leaves,
    const double* __restrict__ values, double learning_rate, double* raw_predictions) {
  const int64 row = GLOBAL_THREAD;
  if (row >= n_rows) return;
  const unsigned char* bins = binned + row * tree->n_groups * FEATURES_PER_GROUP;
  int at = 0;
  while (nodes[at].left) {
    const SplitInfo& split = nodes[at].split;
    at = nodes[at].left + !goes_left(split, bins[split.feature], tree->missing_bin);
  }
  if (leaves) {
    leaves[row] = at;
  } else {
    raw_predictions[row] += __dmul_rn(values ? values[at] : nodes[at].value, learning_rate);
  }
}
