// Finds the best split among a node's candidate features, with one block. Each feature goes to the
// smallest group that it fits: a thread, a warp or the block. That choice depends only on the node
// and the feature, so the rounding, and with it the tree, is the same however the work is shared.
#pragma once
#include "device/prelude.cuh"
#include "best_split.cuh"
#include "columns.cuh"
#include "criteria.cuh"
#include "feature_sampling.cuh"
#include "random_split.cuh"
#include "score_bounds.cuh"
#include "scratch.cuh"

// A search either sorts every feature, or bounds their scores and sorts only those that can win.
enum Stage { SORT_ALL, BOUND_SCORES, SORT_WITHIN_BOUNDS };

struct SplitSearch {
  NodeSamples node;
  CandidateFeature* candidates;
  int n_candidates;
  Stage stage;
  // SORT_WITHIN_BOUNDS takes the features with bound_above < upper_bound <= bound_up_to.
  double bound_above, bound_up_to;

  DEVICE bool skips(int index) const {
    if (!HAS_SCORE_BOUNDS || stage != SORT_WITHIN_BOUNDS) return false;
    return candidates[index].upper_bound <= bound_above ||
           candidates[index].upper_bound > bound_up_to;
  }

  // A thread takes longer than a warp, which pays only where the features are many.
  DEVICE bool fits_thread(int length) const {
    return length <= (SKIPS_ZEROS ? 4 * THREAD_KEYS : THREAD_KEYS) &&
           length <= 3 + n_candidates / 4;
  }
  DEVICE bool fits_warp(int length) const {
    return length <= (SKIPS_ZEROS ? 8 * WARP_KEYS : WARP_KEYS);
  }
};

// Returns false if the feature is too long for the group, or has more keys than the group holds.
template <int THREADS>
DEVICE bool try_feature(
    const Problem& problem, const SplitSearch& search, const BlockScratch& scratch, int index,
    Split& best) {
  const CandidateFeature candidate = search.candidates[index];
  const NodeColumn column(problem, search.node, candidate.feature);
  if (THREADS == 1 ? !search.fits_thread(column.length)
                   : THREADS == WARP_SIZE && !search.fits_warp(column.length)) {
    return false;
  }
  Key *keys = shared_words(), *spare = keys + BLOCK_KEYS;
  if (THREADS < BLOCK_THREADS) {
    keys += WARP_ID * WARP_WORDS + (THREADS == 1 ? LANE * THREAD_WORDS : 0);
  } else if (column.length > BLOCK_KEYS) {
    keys = scratch.words;
    spare = keys + scratch.capacity;
  }
  const int capacity = THREADS == 1           ? THREAD_KEYS
                       : THREADS == WARP_SIZE ? WARP_KEYS
                                              : search.node.size;
  const KeyList list = gather_keys<THREADS>(problem, search.node, column, keys, capacity);
  if (list.size > capacity) return false;
  if (RANDOM_SPLITS) {
    try_random_split<THREADS>(problem, search.node, list, candidate, index, best);
  } else {
    try_best_split<THREADS>(
        problem, search.node, scratch, list, spare, candidate.feature, index, best);
  }
  return true;
}

// Every thread gets the best of all threads' splits. A barrier must come before the next call.
DEVICE Split best_in_block(const Split& own) {
  __shared__ Split by_warp[WARPS];
  Split best = own;
  for (int flip = WARP_SIZE / 2; flip; flip /= 2) {
    const double score = __shfl_xor_sync(FULL_MASK, best.score, flip);
    const int64 order = __shfl_xor_sync(FULL_MASK, best.order, flip);
    if (best.is_worse_than(score, order)) {
      best.score = score;
      best.order = order;
    }
  }
  if (LANE + 1 ==
      __ffs(__ballot_sync(FULL_MASK, own.score == best.score && own.order == best.order))) {
    by_warp[WARP_ID] = own;
  }
  __syncthreads();
  int best_warp = 0;
  best = by_warp[0];
#pragma unroll
  for (int warp = 1; warp < WARPS; ++warp)
    if (best.is_worse_than(by_warp[warp].score, by_warp[warp].order)) {
      best_warp = warp;
      best.score = by_warp[warp].score;
      best.order = by_warp[warp].order;
    }
  return by_warp[best_warp];
}

// Records the upper bound of every `n_parts`-th candidate. Only the `score` of the result has a
// meaning: it estimates the best score.
DEVICE Split bound_part(
    const Problem& problem, const SplitSearch& search, int part, int n_parts,
    const volatile int* stop) {
  const ScoreBounder bounder(problem, search.node);
  Split estimate = NO_SPLIT;
  for (int index = part; index < search.n_candidates; index += n_parts) {
    const int stops = threadIdx.x == 0 && *stop;
    const ScoreBounds bounds = bounder.bounds_of(search.candidates[index].feature);
    if (threadIdx.x == 0) search.candidates[index].upper_bound = bounds.upper;
    estimate.score = fmax(estimate.score, bounds.estimate);
    if (__syncthreads_count(stops)) break;
  }
  return estimate;
}

// Searches every `n_parts`-th candidate, starting from `part`. It ends early once *stop is set.
DEVICE Split search_part(
    const Problem& problem, const SplitSearch& search, const BlockScratch& scratch, int part,
    int n_parts, const volatile int* stop) {
  __shared__ unsigned needs_block[WARPS];
  Split best = NO_SPLIT;
  for (int64 first = part; first < search.n_candidates; first += n_parts * BLOCK_THREADS) {
    const auto index_of = [&](int warp, int lane) {
      return first + n_parts * (lane * WARPS + warp);
    };
    const int64 own = index_of(WARP_ID, LANE);
    const bool is_done = own >= search.n_candidates || search.skips(own) ||
                         try_feature<1>(problem, search, scratch, own, best);
    unsigned pending = __ballot_sync(FULL_MASK, !is_done);
    for (unsigned lanes = pending; lanes; lanes &= lanes - 1) {
      __syncwarp();
      if (try_feature<WARP_SIZE>(
              problem, search, scratch, index_of(WARP_ID, __ffs(lanes) - 1), best)) {
        pending ^= lanes & -lanes;
      }
    }
    __syncwarp();
    if (search.node.size <= WARP_KEYS) continue;

    if (LANE == 0) needs_block[WARP_ID] = pending;
    __syncthreads();
    for (int warp = 0; warp < WARPS; ++warp) {
      for (unsigned lanes = needs_block[warp]; lanes; lanes &= lanes - 1)
        if (!__syncthreads_count(threadIdx.x == 0 && *stop))
          try_feature<BLOCK_THREADS>(
              problem, search, scratch, index_of(warp, __ffs(lanes) - 1), best);
    }
    __syncthreads();
  }
  return best_in_block(best);
}
