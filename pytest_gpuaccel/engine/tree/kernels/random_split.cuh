// The one split that an extra tree tries on a feature. Its threshold lies `draw / RANDOM_MAX` of
// the way from the node's least value to its greatest.
#pragma once
#include "device/prelude.cuh"

template <int TEAM>
DEVICE void try_random_split(
    const Problem& problem, const Rows& rows, KeyList list, const Trial& trial, int number,
    Split& best) {
  const bool has_zeros = SKIPS_ZEROS && list.size < rows.size;
  if (has_zeros) list.range.include(0);
  const double low = list.range.low, high = list.range.high;
  const double drawn = (high - low) * trial.draw / RANDOM_MAX + low;
  Split split{0, drawn == high ? low : drawn, (int64)number << 32, trial.feature,
              0, trial.missing_left != 0};
  // The side that is summed is the one whose rows are all listed.
  const bool sums_left = !(has_zeros && split.sends_left(0));
  const auto is_summed = [&](int i) {
    return split.sends_left(value_of(list.keys[i])) == sums_left;
  };

  Sides sides;
  for (int channel = 0; channel < problem.channels(); channel += CHANNELS_AT_ONCE) {
    ChannelSums sums{channel};
    int size = 0;
#pragma unroll 4
    for (int i = Team<TEAM>::rank(); i < list.size; i += TEAM) {
      Entry entry = rows.entries[SKIPS_ZEROS ? place_of(list.keys[i]) : i];
      if (is_summed(i))
        ++size;
      else
        entry.weight = 0;
      sums.add(problem, entry);
    }
    sums.sum_over_team<TEAM>(problem);
    if (!channel) {
      size = Team<TEAM>::sum(size);
      sides = Sides::of(rows, sums.weight);
      if (!sides.are_allowed(problem, rows, size)) return;
      split.left_size = sums_left ? size : rows.size - size;
    }
    sums.for_each(problem, [&](int each, double sum, bool ends_output) {
      sides.add_channel(sum, rows.sums[each]);
      if (ends_output) sides.end_output();
    });
  }
  split.score = BY_MEDIAN ? absolute_score_by_pass<TEAM>(problem, rows, sides, is_summed)
                          : sides.score(problem.outputs);
  if (!list.missing) split.missing_left = 2 * split.left_size > rows.size;
  if (best.loses_to(split.score, split.order)) best = split;
}
