// Scores the one split that an extra tree tries on a feature. With the node's least and greatest
// values, threshold = low + (high - low) * draw / RANDOM_MAX.
#pragma once
#include "device/prelude.cuh"
#include "columns.cuh"
#include "criteria.cuh"
#include "feature_sampling.cuh"
#include "medians.cuh"
#include "random_stream.cuh"
#include "records.cuh"

template <int THREADS>
DEVICE void try_random_split(
    const Problem& problem, const NodeSamples& node, KeyList list,
    const CandidateFeature& candidate, int index, Split& best) {
  const bool has_zeros = SKIPS_ZEROS && list.size < node.size;
  if (has_zeros) list.range.include(0);
  const double low = list.range.low, high = list.range.high;
  const double drawn = (high - low) * candidate.draw / RANDOM_MAX + low;
  Split split{0, drawn == high ? low : drawn,      (int64)index << 32, candidate.feature,
              0, candidate.missing_go_to_left != 0};
  // The side that is summed is the one whose rows are all listed.
  const bool sums_left = !(has_zeros && split.sends_left(0));
  const auto is_summed = [&](int i) {
    return split.sends_left(value_of(list.keys[i])) == sums_left;
  };

  Sides sides;
  for (int stat = 0; stat < problem.n_stats(); stat += STATS_PER_PASS) {
    StatSums sums{stat};
    int size = 0;
#pragma unroll 4
    for (int i = ThreadGroup<THREADS>::rank(); i < list.size; i += THREADS) {
      Sample sample = node.samples[SKIPS_ZEROS ? position_of(list.keys[i]) : i];
      if (is_summed(i)) {
        ++size;
      } else {
        sample.weight = 0;
      }
      sums.add(problem, sample);
    }
    sums.sum_over_group<THREADS>(problem);
    if (!stat) {
      size = ThreadGroup<THREADS>::sum(size);
      sides = Sides::of(node, sums.weight);
      if (!sides.are_allowed(problem, node, size)) return;
      split.left_size = sums_left ? size : node.size - size;
    }
    sums.for_each(problem, [&](int each, double sum, bool ends_output) {
      sides.add_stat(sum, node.sums[each]);
      if (ends_output) sides.end_output();
    });
  }
  split.score = USES_MEDIAN ? absolute_score_by_pass<THREADS>(problem, node, sides, is_summed)
                            : sides.score(problem.n_outputs);
  if (!list.missing) split.missing_go_to_left = 2 * split.left_size > node.size;
  if (best.is_worse_than(split.score, split.order)) best = split;
}
