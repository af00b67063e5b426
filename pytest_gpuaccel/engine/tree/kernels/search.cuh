// The best split among a node's trials, found by one block. Each feature goes to the smallest team
// that suits it: a thread, a warp or the block. That choice depends on the node and the feature
// alone, so the rounding, and with it the tree, is the same however the work is shared out.
#pragma once
#include "device/prelude.cuh"

// A search either sorts every feature; or it bounds their scores, and then sorts those that can
// win.
enum Stage { SORT_ALL, BOUND_SCORES, SORT_CONTENDERS };

struct SplitSearch {
  Rows rows;
  Trial* trials;
  int trial_count;
  Stage stage;
  // A contender's upper bound is above the first, and at most the second.
  double bound_above, bound_up_to;

  DEVICE bool passes_over(int number) const {
    if (!HAS_SCORE_BOUNDS || stage != SORT_CONTENDERS) return false;
    return trials[number].upper_bound <= bound_above || trials[number].upper_bound > bound_up_to;
  }

  // A thread takes longer than a warp, which pays only where the features are many.
  DEVICE bool suits_threads(int length) const {
    return length <= (SKIPS_ZEROS ? 4 * THREAD_KEYS : THREAD_KEYS) && length <= 3 + trial_count / 4;
  }
  DEVICE bool suits_warps(int length) const {
    return length <= (SKIPS_ZEROS ? 8 * WARP_KEYS : WARP_KEYS);
  }
};

// Returns false if the feature does not suit the team, or has more keys than the team holds.
template <int TEAM>
DEVICE bool try_feature(
    const Problem& problem, const SplitSearch& search, const BlockScratch& scratch, int number,
    Split& best) {
  const Trial trial = search.trials[number];
  const NodeColumn column(problem, search.rows, trial.feature);
  if (TEAM == 1 ? !search.suits_threads(column.length)
                : TEAM == WARP_SIZE && !search.suits_warps(column.length))
    return false;
  Key *keys = shared_words(), *spare = keys + BLOCK_KEYS;
  if (TEAM < BLOCK_THREADS)
    keys += WARP_ID * WARP_WORDS + (TEAM == 1 ? LANE * THREAD_WORDS : 0);
  else if (column.length > BLOCK_KEYS)
    keys = scratch.words, spare = keys + scratch.rows;
  const int capacity = TEAM == 1 ? THREAD_KEYS : TEAM == WARP_SIZE ? WARP_KEYS : search.rows.size;
  const KeyList list = list_keys<TEAM>(problem, search.rows, column, keys, capacity);
  if (list.size > capacity) return false;
  if (RANDOM_SPLITS)
    try_random_split<TEAM>(problem, search.rows, list, trial, number, best);
  else
    try_best_split<TEAM>(problem, search.rows, scratch, list, spare, trial.feature, number, best);
  return true;
}

// Every thread gets the best of all threads' splits. A barrier must come before the next call.
DEVICE Split best_in_block(const Split& own) {
  __shared__ Split by_warp[WARPS];
  Split leader = own;
  for (int flip = WARP_SIZE / 2; flip; flip /= 2) {
    const double score = __shfl_xor_sync(FULL_MASK, leader.score, flip);
    const int64 order = __shfl_xor_sync(FULL_MASK, leader.order, flip);
    if (leader.loses_to(score, order)) leader.score = score, leader.order = order;
  }
  if (LANE + 1 ==
      __ffs(__ballot_sync(FULL_MASK, own.score == leader.score && own.order == leader.order)))
    by_warp[WARP_ID] = own;
  __syncthreads();
  int winner = 0;
  leader = by_warp[0];
#pragma unroll
  for (int warp = 1; warp < WARPS; ++warp)
    if (leader.loses_to(by_warp[warp].score, by_warp[warp].order))
      winner = warp, leader.score = by_warp[warp].score, leader.order = by_warp[warp].order;
  return by_warp[winner];
}

// Notes the upper bound of every `parts`-th trial. Returns a likely score, in a split that is none.
DEVICE Split bound_part(
    const Problem& problem, const SplitSearch& search, int part, int parts,
    const volatile int* stop) {
  const ScoreBounder bounder(problem, search.rows);
  Split likely = NO_SPLIT;
  for (int number = part; number < search.trial_count; number += parts) {
    const int stops = threadIdx.x == 0 && *stop;
    const ScoreBounds bounds = bounder.bounds_of(search.trials[number].feature);
    if (threadIdx.x == 0) search.trials[number].upper_bound = bounds.upper;
    likely.score = fmax(likely.score, bounds.likely);
    if (__syncthreads_count(stops)) break;
  }
  return likely;
}

// Of every `parts`-th trial, from the one numbered `part`. It cuts the search short on `stop`.
DEVICE Split search_part(
    const Problem& problem, const SplitSearch& search, const BlockScratch& scratch, int part,
    int parts, const volatile int* stop) {
  __shared__ unsigned left_to_block[WARPS];
  Split best = NO_SPLIT;
  for (int64 first = part; first < search.trial_count; first += parts * BLOCK_THREADS) {
    const auto number_of = [&](int warp, int lane) {
      return first + parts * (lane * WARPS + warp);
    };
    const int64 own = number_of(WARP_ID, LANE);
    const bool is_done = own >= search.trial_count || search.passes_over(own) ||
                         try_feature<1>(problem, search, scratch, own, best);
    unsigned left = __ballot_sync(FULL_MASK, !is_done);
    for (unsigned lanes = left; lanes; lanes &= lanes - 1) {
      __syncwarp();
      if (try_feature<WARP_SIZE>(
              problem, search, scratch, number_of(WARP_ID, __ffs(lanes) - 1), best))
        left ^= lanes & -lanes;
    }
    __syncwarp();
    if (search.rows.size <= WARP_KEYS) continue;

    if (LANE == 0) left_to_block[WARP_ID] = left;
    __syncthreads();
    for (int warp = 0; warp < WARPS; ++warp) {
      for (unsigned lanes = left_to_block[warp]; lanes; lanes &= lanes - 1)
        if (!__syncthreads_count(threadIdx.x == 0 && *stop))
          try_feature<BLOCK_THREADS>(
              problem, search, scratch, number_of(warp, __ffs(lanes) - 1), best);
    }
    __syncthreads();
  }
  return best_in_block(best);
}
