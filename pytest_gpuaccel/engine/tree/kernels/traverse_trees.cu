// Finds each row's leaf in each tree, and adds up the leaves' values in the trees' order, as
// scikit-learn does. A thread takes one row and a few trees at a time, so that its reads overlap.
// Where rows are few, `threads_per_row` threads of a block share a row's trees, and then its sums.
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
  // A power of two, up to BLOCK_THREADS.
  int64 threads_per_row;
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
  constexpr int ITEMS = 8, LEFT_OUT = -1;
  // By a tree's place in this round, and then by row.
  __shared__ int reached[ITEMS * BLOCK_THREADS];
  const int64 n_rows = shape.n_rows, n_trees = shape.n_trees, n_stats = shape.n_stats;
  const int n_members = shape.threads_per_row, block_rows = BLOCK_THREADS / n_members;
  const int member = threadIdx.x / block_rows, block_row = threadIdx.x % block_rows;
  const int64 row = (int64)blockIdx.x * block_rows + block_row;
  const bool has_row = row < n_rows;
  const RowView<float> x =
      MatrixView<float>{X, indices, VARIANT ? indptr : nullptr, shape.n_features}.row(
          has_row ? row : 0);
  for (int64 first = 0; first < n_trees; first += ITEMS * n_members) {
    const int64 own_first = first + member * ITEMS;
    int at[ITEMS];
#pragma unroll
    for (int j = 0; j < ITEMS; ++j) at[j] = tree_starts[min(own_first + j, n_trees - 1)];
    for (bool moving = has_row && own_first < n_trees; moving;) {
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
#pragma unroll
    for (int j = 0; j < ITEMS; ++j) {
      const int64 tree = own_first + j;
      const bool exists = has_row && tree < n_trees;
      if (exists && out.leaves) out.leaves[row * n_trees + tree] = at[j] - tree_starts[tree];
      const bool is_included = exists && !(counts && counts[tree * n_rows + row]);
      reached[(member * ITEMS + j) * block_rows + block_row] = is_included ? at[j] : LEFT_OUT;
    }
    if (n_members > 1) __syncthreads();
    const int n_places = min(n_trees - first, (int64)ITEMS * n_members);
    for (int64 stat = member; has_row && out.totals && stat < n_stats; stat += n_members) {
      double total = out.totals[row * n_stats + stat];
      int n_included = 0;
#pragma unroll 8
      for (int place = 0; place < n_places; ++place) {
        const int leaf = reached[place * block_rows + block_row];
        // Read either way, so that several reads are under way at once.
        const double value = values[max(leaf, 0) * n_stats + stat];
        if (leaf != LEFT_OUT) total += value, ++n_included;
      }
      out.totals[row * n_stats + stat] = total;
      if (stat == 0 && out.n_oob_trees) out.n_oob_trees[row] += n_included;
    }
    if (n_members > 1) __syncthreads();
  }
}
