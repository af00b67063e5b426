// Copies each tree's own rows and features into a dense matrix, tree after tree. A thread takes one
// value.
//
// X, indices, indptr  in   [n_rows][n_features]: CSR, or dense with the last two null
// rows                in   [n_trees][rows_per_tree]
// features            in   [n_trees][features_per_tree]
// stacked             out  [n_trees][rows_per_tree][features_per_tree]
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"

struct SubsampleShape {
  int64 n_features, n_trees, rows_per_tree, features_per_tree;
};

extern "C" __global__ void gather_subsamples(
    const SubsampleShape shape, const float* __restrict__ X, const int* __restrict__ indices,
    const int64* __restrict__ indptr, const int64* __restrict__ rows,
    const int64* __restrict__ features, float* stacked) {
  const int64 width = shape.features_per_tree;
  const int64 sample = GLOBAL_THREAD / width, tree = sample / shape.rows_per_tree;
  if (tree >= shape.n_trees) return;
  const RowView<float> row =
      MatrixView<float>{X, indices, indptr, shape.n_features}.row(rows[sample]);
  stacked[GLOBAL_THREAD] = row.at((int)features[tree * width + GLOBAL_THREAD % width], 0);
}
