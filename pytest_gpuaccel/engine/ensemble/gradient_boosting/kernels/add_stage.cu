// Adds the learning rate times the value of its leaf to each row's raw prediction, also for the
// rows that the trees were not grown on. A thread takes one row in one tree. No value is missing.
//
// X, indices, indptr  in      [n_rows][n_features]: CSR, or dense with the last two null
// raw_predictions     in/out  [n_outputs][n_rows]
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "stage_trees.cuh"

extern "C" __global__ void add_stage(
    const float* __restrict__ X, const int* __restrict__ indices, const int64* __restrict__ indptr,
    int64 n_rows, int64 n_features, const StageTrees trees, double learning_rate,
    double* raw_predictions) {
  const int64 tree = GLOBAL_THREAD / n_rows, row = GLOBAL_THREAD % n_rows;
  if (tree >= trees.n_trees) return;
  const RowView<float> x = MatrixView<float>{X, indices, indptr, n_features}.row(row);
  const NodeRecord *root = trees.nodes + tree * trees.node_capacity, *node = root;
  while (!trees.is_leaf(tree, *node)) {
    node = root + node->left + (x.at(node->feature, 0) > node->threshold);
  }
  // Not fused, so that an error of exactly zero, whose sign a quantile's gradient reads, stays so.
  raw_predictions[(trees.first_output + tree) * n_rows + row] +=
      __dmul_rn(learning_rate, trees.values[trees.starts[tree] + node->number]);
}
