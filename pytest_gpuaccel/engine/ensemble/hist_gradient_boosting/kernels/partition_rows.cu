// Partitions the rows of the node that was just split between its two children.
// A block takes tiles of rows, and reserves room for each tile in both children. So the rows' order
// varies from run to run, which changes no histogram, since those sum integers.
//
// tree               in/out  [1]: `n_partitioned` counts each child's rows
// nodes              in      the tree so far
// binned_by_feature  in      [n_features][n_rows]
// order              in/out  [2][n_rows]: read from list depth % 2, and written to the other
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "records.cuh"

extern "C" __global__ void partition_rows(
    TreeState* tree, const Node* __restrict__ nodes,
    const unsigned char* __restrict__ binned_by_feature, int* order) {
  constexpr int ITEMS = 8, TILE = ITEMS * BLOCK_THREADS;
  __shared__ int offsets[2];
  if (!tree->is_growing) return;
  const Node& parent = nodes[nodes[tree->newest()].parent];
  const int n_rows = parent.n_rows, missing_bin = tree->missing_bin;
  const unsigned char* column = binned_by_feature + parent.split.feature * (int64)tree->n_rows;
  const int* from = order + parent.depth % 2 * (int64)tree->n_rows + parent.start;
  int* to = order + (parent.depth + 1) % 2 * (int64)tree->n_rows + parent.start;

  for (int tile = blockIdx.x * TILE; tile < n_rows; tile += gridDim.x * TILE) {
    int rows[ITEMS], bins[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
      const int at = tile + i * BLOCK_THREADS + threadIdx.x;
      rows[i] = at >= n_rows ? -1 : parent.depth ? from[at] : at;
    }
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) bins[i] = column[max(rows[i], 0)];
    int left_mask = 0, counts = 0, total;  // `counts` has left rows in its low half
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
      const bool is_left = goes_left(parent.split, bins[i], missing_bin);
      left_mask |= is_left << i;
      if (rows[i] >= 0) counts += is_left ? 1 : 1 << 16;
    }
    const int before = block_scan(counts, total);
    if (threadIdx.x < 2) {
      offsets[threadIdx.x] =
          atomicAdd(tree->n_partitioned + threadIdx.x, total >> 16 * threadIdx.x & 0xffff);
    }
    __syncthreads();
    int left = offsets[0] + (before & 0xffff);
    int right = parent.split.n_left_rows + offsets[1] + (before >> 16);
#pragma unroll
    for (int i = 0; i < ITEMS; ++i)
      if (rows[i] >= 0) to[left_mask >> i & 1 ? left++ : right++] = rows[i];
  }
}
