// Finds which features are constant in a node, which decides what scikit-learn draws next.
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "columns.cuh"
#include "criteria.cuh"
#include "scratch.cuh"
#include "thread_group.cuh"

// Except for UNKNOWN, each value is also how many random numbers a random split uses on such a
// feature.
enum FeatureStatus { UNKNOWN, CONSTANT, VARIES, VARIES_WITH_MISSING };
// Each word of a tree's feature order is (feature << STATUS_BITS) | status.
constexpr int STATUS_BITS = 2, STATUS_MASK = 3;
// For how many of a node's features those bits are up to date.
enum CheckedFeatures { NONE_CHECKED, SOME_CHECKED, ALL_CHECKED };

// A sparse node of up to this many rows marks the features that they store, in a bitmap that wraps
// round. It uses the keys' memory, which is free until the features are drawn.
constexpr int MAX_BITMAP_ROWS = 512, BITMAP_WORDS = 2 * WARPS * WARP_WORDS;

DEVICE unsigned& bitmap_word(int feature) {
  return ((unsigned*)shared_words())[feature / 32 % BITMAP_WORDS];
}

DEVICE void mark_stored_features(const Problem& problem, const NodeSamples& node) {
  for (int i = threadIdx.x; i < min((problem.n_features + 31) / 32, BITMAP_WORDS);
       i += BLOCK_THREADS)
    bitmap_word(32 * i) = 0;
  __syncthreads();
  for (int i = WARP_ID; i < node.size; i += WARPS) {
    const RowView<float> row = problem.X.row(node.samples[i].row);
    for (int j = LANE; j < row.size; j += WARP_SIZE)
      atomicOr(&bitmap_word(row.indices[j]), 1u << row.indices[j] % 32);
  }
  __syncthreads();
}

DEVICE bool is_surely_zero(const NodeSamples& node, int feature) {
  return SPARSE && node.size <= MAX_BITMAP_ROWS && !(bitmap_word(feature) >> feature % 32 & 1);
}

// Stops reading once the status is known. A single thread returns UNKNOWN after a few reads.
template <int THREADS>
DEVICE FeatureStatus feature_status(const Problem& problem, const NodeSamples& node, int feature) {
  constexpr int ITEMS = 4, MAX_THREAD_READS = 32;
  if (is_surely_zero(node, feature)) return CONSTANT;
  const NodeColumn column(problem, node, feature);
  const bool looks_for_missing =
      RANDOM_SPLITS && problem.has_missing && problem.has_missing[feature];
  Range range;
  if (column.length < node.size) range.include(0);
  const auto is_spread = [&] { return range.high > range.low + problem.feature_threshold; };
  bool missing = false;
  int n_seen = 0;
  for (int first = 0; first < column.length; first += THREADS * ITEMS) {
    if (THREADS == 1 && first >= MAX_THREAD_READS) return UNKNOWN;
#pragma unroll
    for (int j = 0; j < ITEMS; ++j) {
      const FeatureValue item =
          column.at(problem, node, first + j * THREADS + ThreadGroup<THREADS>::rank());
      if (item.position >= 0) {
        range.include(item.value);
        missing |= isnan(item.value);
        ++n_seen;
      }
    }
    if (ThreadGroup<THREADS>::any(
            missing ? !range.is_empty() : !looks_for_missing && is_spread())) {
      return looks_for_missing ? VARIES_WITH_MISSING : VARIES;
    }
  }
  if (SKIPS_ZEROS && ThreadGroup<THREADS>::sum(n_seen) < node.size) range.include(0);
  range.merge_over_group<THREADS>();
  if (ThreadGroup<THREADS>::any(missing) && !range.is_empty()) {
    return looks_for_missing ? VARIES_WITH_MISSING : VARIES;
  }
  return is_spread() ? VARIES : CONSTANT;
}

// The block records the status of the features from `order[known]` on, if enough of them will be
// drawn. The draw resolves, one by one, any that are left UNKNOWN.
DEVICE CheckedFeatures
check_features(const Problem& problem, const NodeSamples& node, int* order, int known) {
  if (SPARSE && node.size <= MAX_BITMAP_ROWS) mark_stored_features(problem, node);
  const int unknown = problem.n_features - known;
  if (unknown > BLOCK_THREADS && unknown / WARP_SIZE > problem.max_features) return NONE_CHECKED;
  const bool resolves_all = unknown / WARPS <= problem.max_features;
  for (int first = known; first < problem.n_features; first += BLOCK_THREADS) {
    const int position = first + LANE * WARPS + WARP_ID;
    const int feature = position < problem.n_features ? order[position] >> STATUS_BITS : -1;
    FeatureStatus own = feature < 0 ? CONSTANT : feature_status<1>(problem, node, feature);
    for (unsigned lanes = __ballot_sync(FULL_MASK, resolves_all && own == UNKNOWN); lanes;
         lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      const FeatureStatus resolved =
          feature_status<WARP_SIZE>(problem, node, __shfl_sync(FULL_MASK, feature, lane));
      if (LANE == lane) own = resolved;
    }
    if (feature >= 0) order[position] = feature << STATUS_BITS | own;
  }
  __syncthreads();
  return resolves_all ? ALL_CHECKED : SOME_CHECKED;
}
