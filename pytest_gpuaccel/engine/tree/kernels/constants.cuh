// Which features are constant in a node. That decides what scikit-learn draws next.
#pragma once
#include "device/prelude.cuh"

// Past the first, each is also how many random numbers a random split spends on such a feature.
enum Variation { UNDECIDED, CONSTANT, VARIES, VARIES_WITH_MISSING };
// A word of a tree's feature order is a feature, above the bits of its variation.
constexpr int VARIATION_BITS = 2, VARIATION_MASK = 3;
// For how many of a node's features those bits are up to date.
enum Noted { NONE_NOTED, SOME_NOTED, ALL_NOTED };

// A sparse node of up to so many rows marks the features that they store, in a bitmap that wraps
// round. It uses the keys' memory, which is free until the features are drawn.
constexpr int MARKED_ROWS = 512, MARK_WORDS = 2 * WARPS * WARP_WORDS;

DEVICE unsigned& mark_word(int feature) {
  return ((unsigned*)shared_words())[feature / 32 % MARK_WORDS];
}

DEVICE void mark_stored_features(const Problem& problem, const Rows& rows) {
  for (int i = threadIdx.x; i < min((problem.features + 31) / 32, MARK_WORDS); i += BLOCK_THREADS)
    mark_word(32 * i) = 0;
  __syncthreads();
  for (int i = WARP_ID; i < rows.size; i += WARPS) {
    const RowView<float> row = problem.X.row(rows.entries[i].row);
    for (int j = LANE; j < row.size; j += WARP_SIZE)
      atomicOr(&mark_word(row.indices[j]), 1u << row.indices[j] % 32);
  }
  __syncthreads();
}

DEVICE bool is_surely_zero(const Rows& rows, int feature) {
  return SPARSE && rows.size <= MARKED_ROWS && !(mark_word(feature) >> feature % 32 & 1);
}

// It reads no further than it must, and a thread alone gives up soon.
template <int TEAM>
DEVICE Variation variation_of(const Problem& problem, const Rows& rows, int feature) {
  constexpr int AT_ONCE = 4, MAX_THREAD_READS = 32;
  if (is_surely_zero(rows, feature)) return CONSTANT;
  const NodeColumn column(problem, rows, feature);
  const bool seeks_missing = RANDOM_SPLITS && problem.has_missing && problem.has_missing[feature];
  Range range;
  if (column.length < rows.size) range.include(0);
  const auto is_spread = [&] { return range.high > range.low + problem.tolerance; };
  bool missing = false;
  int met = 0;
  for (int first = 0; first < column.length; first += TEAM * AT_ONCE) {
    if (TEAM == 1 && first >= MAX_THREAD_READS) return UNDECIDED;
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) {
      const Cell cell = column.at(problem, rows, first + j * TEAM + Team<TEAM>::rank());
      if (cell.place >= 0) range.include(cell.value), missing |= isnan(cell.value), ++met;
    }
    if (Team<TEAM>::any(missing ? !range.is_empty() : !seeks_missing && is_spread()))
      return seeks_missing ? VARIES_WITH_MISSING : VARIES;
  }
  if (SKIPS_ZEROS && Team<TEAM>::sum(met) < rows.size) range.include(0);
  range.merge_over_team<TEAM>();
  if (Team<TEAM>::any(missing) && !range.is_empty())
    return seeks_missing ? VARIES_WITH_MISSING : VARIES;
  return is_spread() ? VARIES : CONSTANT;
}

// By the block: notes the variation of the features from `order[known]` on, where enough of them
// will be drawn. The draw settles, one by one, any that are left undecided.
DEVICE Noted note_variations(const Problem& problem, const Rows& rows, int* order, int known) {
  if (SPARSE && rows.size <= MARKED_ROWS) mark_stored_features(problem, rows);
  const int unknown = problem.features - known;
  if (unknown > BLOCK_THREADS && unknown / WARP_SIZE > problem.max_features) return NONE_NOTED;
  const bool settles_all = unknown / WARPS <= problem.max_features;
  for (int first = known; first < problem.features; first += BLOCK_THREADS) {
    const int place = first + LANE * WARPS + WARP_ID;
    const int feature = place < problem.features ? order[place] >> VARIATION_BITS : -1;
    Variation own = feature < 0 ? CONSTANT : variation_of<1>(problem, rows, feature);
    for (unsigned lanes = __ballot_sync(FULL_MASK, settles_all && own == UNDECIDED); lanes;
         lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      const Variation settled =
          variation_of<WARP_SIZE>(problem, rows, __shfl_sync(FULL_MASK, feature, lane));
      if (LANE == lane) own = settled;
    }
    if (feature >= 0) order[place] = feature << VARIATION_BITS | own;
  }
  __syncthreads();
  return settles_all ? ALL_NOTED : SOME_NOTED;
}
