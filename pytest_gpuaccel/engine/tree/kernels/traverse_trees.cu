// Finds each row's leaf in each tree, and adds up the leaves' values in the trees' order, as
// scikit-learn does. A thread takes one row and a few trees at a time, so that its reads overlap.
// VARIANT is 1 for sparse X.
//
// X, indices, indptr  in  [n_rows][n_features]: CSR, or dense with the last two null
// nodes               in  [n_nodes]: all trees' nodes, from compact_nodes.cu
// tree_starts         in  [n_trees]: the index of each root in `nodes`
// values              in  [n_nodes][n_stats]
// counts              in  [n_trees][n_rows], or null: bootstrap counts. With them, a row's total
//                         includes only the trees for which it is out of bag.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "records.cuh"

struct TraversalShape {
  int64 n_rows, n_features, n_trees, n_stats;
};

// Each may be null.
struct TraversalOutputs {
  int64* leaves;     // out [n_rows][n_trees]: the node id of the row's leaf
  double* totals;    // in/out [n_rows][n_stats]: the leaves' values are added
  int* n_oob_trees;  // in/out [n_rows]: the number of trees included in `totals` is added
};

extern "C" __global__ void traverse_trees(
    const TraversalShape shape, const float* __restrict__ X, const int* __restrict__ indices,
    const int64* __restrict__ indptr, const CompactNode* __restrict__ nodes,
    const int64* __restrict__ tree_starts, const double* __restrict__ values,
    const int* __restrict__ counts, const TraversalOutputs out) {
  constexpr int ITEMS = 8;
  const int64 n_rows = shape.n_rows, n_trees = shape.n_trees, n_stats = shape.n_stats;
  const int64 row = GLOBAL_THREAD;
  if (row >= n_rows) return;
  const RowView<float> x =
      MatrixView<float>{X, indices, VARIANT ? indptr : nullptr, shape.n_features}.row(row);
  for (int64 first = 0; first < n_trees; first += ITEMS) {
    int at[ITEMS];
#pragma unroll
    for (int j = 0; j < ITEMS; ++j) at[j] = tree_starts[min(first + j, n_trees - 1)];
    for (bool moving = true; moving;) {
      moving = false;
#pragma unroll
      for (int j = 0; j < ITEMS; ++j) {
        const CompactNode node = nodes[at[j]];
        const int feature = node.feature_and_missing_left >> 1;
        const float value = VARIANT ? x.find(feature) : x.values[feature];
        const bool goes_left =
            isnan(value) ? node.feature_and_missing_left & 1 : value <= node.threshold;
        if (node.left >= 0) {
          at[j] = goes_left ? node.left : node.right;
          moving = true;
        }
      }
    }
    unsigned included = 0;
#pragma unroll
    for (int j = 0; j < ITEMS; ++j) {
      const int64 tree = first + j;
      if (tree >= n_trees) break;
      if (out.leaves) out.leaves[row * n_trees + tree] = at[j] - tree_starts[tree];
      included |= (!counts || !counts[tree * n_rows + row]) << j;
    }
    if (out.n_oob_trees) out.n_oob_trees[row] += __popc(included);
    for (int64 stat = 0; out.totals && stat < n_stats; ++stat) {
      double total = out.totals[row * n_stats + stat];
#pragma unroll
      for (int j = 0; j < ITEMS; ++j)
        if (included >> j & 1) total += values[at[j] * n_stats + stat];
      out.totals[row * n_stats + stat] = total;
    }
  }
}
