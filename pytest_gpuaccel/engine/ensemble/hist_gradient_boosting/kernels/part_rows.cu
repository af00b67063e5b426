// Deals the rows of the node that was just split out to its two children, by their bins in
// by_feature[feature][row].
// A block takes tiles of rows, and claims room for each in both children. So the rows' order
// varies from run to run, which no sum of whole numbers shows.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "records.cuh"

extern "C" __global__ void part_rows(
    Tree* tree, const Node* __restrict__ nodes, const unsigned char* __restrict__ by_feature,
    int* order) {
  constexpr int EACH = 8, TILE = EACH * BLOCK_THREADS;
  __shared__ int claimed[2];
  if (!tree->is_growing) return;
  const Node& parent = nodes[nodes[tree->newest()].parent];
  const int rows = parent.rows, missing_bin = tree->missing_bin;
  const unsigned char* column = by_feature + parent.split.feature * (int64)tree->rows;
  const int* from = order + parent.depth % 2 * (int64)tree->rows + parent.start;
  int* to = order + (parent.depth + 1) % 2 * (int64)tree->rows + parent.start;

  for (int tile = blockIdx.x * TILE; tile < rows; tile += gridDim.x * TILE) {
    int own[EACH], bins[EACH];
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      const int at = tile + i * BLOCK_THREADS + threadIdx.x;
      own[i] = at >= rows ? -1 : parent.depth ? from[at] : at;
    }
#pragma unroll
    for (int i = 0; i < EACH; ++i) bins[i] = column[max(own[i], 0)];
    int lefts = 0, tally = 0, total;  // a tally has the left rows in its low half
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      const bool is_left = goes_left(parent.split, bins[i], missing_bin);
      lefts |= is_left << i;
      if (own[i] >= 0) tally += is_left ? 1 : 1 << 16;
    }
    const int before = block_scan(tally, total);
    if (threadIdx.x < 2)
      claimed[threadIdx.x] =
          atomicAdd(tree->placed + threadIdx.x, total >> 16 * threadIdx.x & 0xffff);
    __syncthreads();
    int left = claimed[0] + (before & 0xffff);
    int right = parent.split.left_rows + claimed[1] + (before >> 16);
#pragma unroll
    for (int i = 0; i < EACH; ++i)
      if (own[i] >= 0) to[lefts >> i & 1 ? left++ : right++] = own[i];
  }
}
