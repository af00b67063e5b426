// Finds the best split of each of the newest nodes (split_gain.cuh has the equations), and then
// splits the tree's best leaf. A block finishes the histograms of a few features, and each of its
// warps searches one feature for one node. The block that ends last compares the features, so that
// the host need not be asked.
//
// state, nodes    in/out   the tree so far
// feature_info    in       [n_features]
// allowed         in       [2][n_features], from allow_features.cu; null if all are allowed
// histograms      in/out   [n_slots][n_features][N_SUMS][BINS]
// feature_splits  scratch  [2][n_features]
// heap            in/out   [max_leaf_nodes]
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "records.cuh"
#include "split_gain.cuh"
#include "leaf_heap.cuh"

constexpr int BLOCK_FEATURES = WARPS / 2;

// Moves the new sums to the nodes' own slots, and leaves zeros for the next step. A node that was
// not built from its rows has its parent's slot, and gets its histogram by subtraction.
DEVICE void finish_histograms(const TreeState& tree, const Node* newest, int64* histograms) {
  constexpr int MAX_ARRAYS = BLOCK_FEATURES * N_SUMS;
  const int first = blockIdx.x * BLOCK_FEATURES;
  const int n_arrays = min(BLOCK_FEATURES, tree.n_features - first) * N_SUMS;
  const bool is_root = tree.size == 1;
  const bool left_is_built = newest[0].is_built_from_rows,
             right_is_built = is_root || newest[1].is_built_from_rows;
  const auto slot = [&](int number) {
    return histograms + tree.histogram_at(number, first) + threadIdx.x;
  };
  int64 *new_left = slot(0), *new_right = slot(1);
  int64 *left = slot(newest[0].slot),
        *right = slot(is_root ? FIRST_TEMPORARY_SLOT : newest[1].slot);
  int64 lefts[MAX_ARRAYS], rights[MAX_ARRAYS];
#pragma unroll
  for (int i = 0; i < MAX_ARRAYS; ++i) {
    if (i >= n_arrays) continue;
    lefts[i] = (left_is_built ? new_left : left)[i * BINS];
    rights[i] = (right_is_built ? new_right : right)[i * BINS];
  }
#pragma unroll
  for (int i = 0; i < MAX_ARRAYS; ++i) {
    if (i >= n_arrays) continue;
    left[i * BINS] = left_is_built ? lefts[i] : lefts[i] - rights[i];
    right[i * BINS] = right_is_built ? rights[i] : rights[i] - lefts[i];
    new_left[i * BINS] = new_right[i * BINS] = 0;
  }
}

// Once this returns true, the writes of all other blocks are visible.
DEVICE bool is_last_block(int* finished) {
  __shared__ bool is_last;
  __syncthreads();
  if (!threadIdx.x) {
    __threadfence();
    is_last = atomicAdd(finished, 1) == (int)gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  return is_last;
}

extern "C" __global__ void search_splits(
    TreeState* state, Node* nodes, const FeatureInfo* __restrict__ feature_info,
    const unsigned char* __restrict__ allowed, int64* histograms, SplitInfo* feature_splits,
    HeapEntry* heap) {
  static_assert(BLOCK_THREADS == BINS, "a thread moves one bin");
  __shared__ CategoryOrder category_orders[WARPS];
  __shared__ double gains[2];
  TreeState tree = *state;
  if (!tree.is_growing) return;
  Node* newest = nodes + tree.newest();
  finish_histograms(tree, newest, histograms);
  __syncthreads();

  const int side = WARP_ID % 2, feature = blockIdx.x * BLOCK_FEATURES + WARP_ID / 2;
  const bool is_searched = side < tree.size && newest[side].is_searched;
  feature_splits += side * tree.n_features;
  if (is_searched && feature < tree.n_features) {
    const int64* histogram = histograms + tree.histogram_at(newest[side].slot, feature);
    if (!allowed || allowed[side * tree.n_features + feature]) {
      search_feature(
          tree, newest[side], histogram, feature, feature_info[feature], category_orders[WARP_ID],
          feature_splits[feature]);
    } else if (!LANE) {
      feature_splits[feature].gain = -1;
    }
  }
  if (!is_last_block(&state->n_finished_blocks)) return;

  if (WARP_ID < 2) {
    SplitCandidate best = {-1, 0};
    for (int i = LANE; is_searched && i < tree.n_features; i += WARP_SIZE)
      if (feature_splits[i].gain > best.gain) best = {feature_splits[i].gain, i};
    best = best_in_warp(best);
    if (!LANE) gains[side] = best.gain;
    if (!LANE && best.gain > 0) newest[side].split = feature_splits[best.scan_order];
  }
  __syncthreads();
  if (threadIdx.x) return;
  for (int i = 0; i < 2; ++i)
    if (gains[i] > 0) sift_up(heap, tree.heap_size++, {gains[i], tree.newest() + i});
  split_best(tree, nodes, heap, feature_info);
  tree.n_finished_blocks = 0;
  *state = tree;
}
