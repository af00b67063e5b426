// Finds the best split of each of the newest nodes, and then splits the tree's best leaf.
// A block completes a few features' histograms, and each of its warps searches one for one node.
// The block that finishes last compares the features, so that the host need not be asked.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "records.cuh"
#include "gains.cuh"
#include "queue.cuh"

constexpr int BLOCK_FEATURES = WARPS / 2;

// Moves the new sums to the nodes' own slots, and leaves zeros for the next step.
DEVICE void complete_histograms(const Tree& tree, const Node* newest, int64* histograms) {
  constexpr int EACH = BLOCK_FEATURES * SUMS;
  const int first = blockIdx.x * BLOCK_FEATURES,
            runs = min(BLOCK_FEATURES, tree.features - first) * SUMS;
  const bool is_root = tree.size == 1;
  const bool left_is_summed = newest[0].is_summed, right_is_summed = is_root || newest[1].is_summed;
  const auto slot = [&](int number) {
    return histograms + tree.histogram_at(number, first) + threadIdx.x;
  };
  int64 *new_left = slot(0), *new_right = slot(1);
  int64 *left = slot(newest[0].slot), *right = slot(is_root ? FIRST_SPARE : newest[1].slot);
  int64 lefts[EACH], rights[EACH];
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    if (i >= runs) continue;
    lefts[i] = (left_is_summed ? new_left : left)[i * BINS];
    rights[i] = (right_is_summed ? new_right : right)[i * BINS];
  }
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    if (i >= runs) continue;
    left[i * BINS] = left_is_summed ? lefts[i] : lefts[i] - rights[i];
    right[i * BINS] = right_is_summed ? rights[i] : rights[i] - lefts[i];
    new_left[i * BINS] = new_right[i * BINS] = 0;
  }
}

// If it is, what the other blocks wrote can be read.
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

// `found` is [side][feature]. So is `allowed`, which is null where all are.
extern "C" __global__ void search_splits(
    Tree* state, Node* nodes, const Column* __restrict__ columns,
    const unsigned char* __restrict__ allowed, int64* histograms, Split* found, Waiting* heap) {
  static_assert(BLOCK_THREADS == BINS, "a thread moves one bin");
  __shared__ Ranking rankings[WARPS];
  __shared__ double gains[2];
  Tree tree = *state;
  if (!tree.is_growing) return;
  Node* newest = nodes + tree.newest();
  complete_histograms(tree, newest, histograms);
  __syncthreads();

  const int side = WARP_ID % 2, feature = blockIdx.x * BLOCK_FEATURES + WARP_ID / 2;
  const bool is_searched = side < tree.size && newest[side].is_searched;
  found += side * tree.features;
  if (is_searched && feature < tree.features) {
    const int64* histogram = histograms + tree.histogram_at(newest[side].slot, feature);
    if (!allowed || allowed[side * tree.features + feature])
      search_feature(
          tree, newest[side], histogram, feature, columns[feature], rankings[WARP_ID],
          found[feature]);
    else if (!LANE)
      found[feature].gain = -1;
  }
  if (!is_last_block(&state->finished_blocks)) return;

  if (WARP_ID < 2) {
    Bid best = {-1, 0};
    for (int each = LANE; is_searched && each < tree.features; each += WARP_SIZE)
      if (found[each].gain > best.gain) best = {found[each].gain, each};
    best = best_in_warp(best);
    if (!LANE) gains[side] = best.gain;
    if (!LANE && best.gain > 0) newest[side].split = found[best.turn];
  }
  __syncthreads();
  if (threadIdx.x) return;
  for (int each = 0; each < 2; ++each)
    if (gains[each] > 0) rise(heap, tree.waiting++, {gains[each], tree.newest() + each});
  split_best(tree, nodes, heap, columns);
  tree.finished_blocks = 0;
  *state = tree;
}
