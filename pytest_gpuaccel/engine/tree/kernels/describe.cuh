// Moving a node's rows to its children, and finding a child's weight, sums and impurity.
#pragma once
#include "device/prelude.cuh"

// Copies the entries to `target`, left before right, each side in its old order.
template <int TEAM>
DEVICE void partition(
    const Problem& problem, const Rows& rows, const Split& split, Entry* target, int* places) {
  constexpr int AT_ONCE = 4;
  int lefts_before = 0;
  for (int first = 0; first < rows.size; first += AT_ONCE * TEAM) {
    const int own = first + AT_ONCE * Team<TEAM>::rank();
    Entry entries[AT_ONCE];
    unsigned sides = 0;
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) entries[j] = rows.entries[min(own + j, rows.size - 1)];
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j)
      sides |=
          (split.sends_left(problem.value(entries[j].row, split.feature)) & (own + j < rows.size))
          << j;
    int added, lefts = lefts_before + Team<TEAM>::scan(__popc(sides), added);
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) {
      if (own + j >= rows.size) break;
      const int place = sides >> j & 1 ? lefts++ : split.left_size + own + j - lefts;
      target[place] = entries[j];
      if (SKIPS_ZEROS) places[entries[j].row] = rows.start + place;
    }
    lefts_before += added;
  }
}

// With whole numbers, the squared error is worked out as scikit-learn does, whose rounding decides
// whether a split of no gain is made. Otherwise from deviations, which lose no digits far from
// zero.
template <int TEAM>
DEVICE double regression_impurity(
    const Problem& problem, const Entry* entries, int size, double weight, const double* sums) {
  const bool from_squares = CRITERION == SQUARED_ERROR && problem.is_whole;
  double loss = 0;
  for (int output = 0; output < problem.outputs; ++output) {
    if (CRITERION == POISSON && sums[output] <= 10 * EPSILON) return INF;
    const double center = from_squares ? 0 : BY_MEDIAN ? sums[0] : sums[output] / weight;
#pragma unroll 4
    for (int i = Team<TEAM>::rank(); i < size; i += TEAM) {
      const Entry entry = entries[i];
      const double y = problem.target(entry, output);
      if (CRITERION == SQUARED_ERROR) loss += entry.weight * ((y - center) * (y - center));
      if (CRITERION == POISSON)
        loss += entry.weight * ((y > 0 ? y * log(y / center) : 0) - (y - center));
      if (CRITERION == ABSOLUTE_ERROR) loss += entry.weight * fabs(y - center);
    }
  }
  double impurity = Team<TEAM>::sum(loss) / weight;
  for (int output = 0; from_squares && output < problem.outputs; ++output)
    impurity -= __dmul_rn(sums[output] / weight, sums[output] / weight);
  return problem.outputs > 1 ? impurity / problem.outputs : impurity;
}

// Fills in the node's weight and impurity, and `sums`: one for each channel, or the median.
template <int TEAM>
DEVICE void describe(const Problem& problem, const Entry* entries, NodeRecord& node, double* sums) {
  const bool writes = Team<TEAM>::rank() == 0;
  Side whole;
  for (int channel = 0; channel < problem.channels(); channel += CHANNELS_AT_ONCE) {
    ChannelSums own{channel};
#pragma unroll 4
    for (int i = Team<TEAM>::rank(); i < node.size; i += TEAM) own.add(problem, entries[i]);
    own.sum_over_team<TEAM>(problem);
    whole.weight = node.weight = own.weight;
    if (BY_MEDIAN) own.sums[0] = weighted_median<TEAM>(problem, entries, node.size, node.weight);
    own.for_each(problem, [&](int each, double sum, bool ends_output) {
      if (writes) sums[each] = sum;
      if (CLASSIFIES) whole.add_channel(sum);
      if (ends_output) whole.end_output();
    });
  }
  Team<TEAM>::sync();
  node.impurity = CLASSIFIES
                      ? whole.class_impurity(problem.outputs)
                      : regression_impurity<TEAM>(problem, entries, node.size, node.weight, sums);
}

// As scikit-learn's `impurity_improvement`.
DEVICE double improvement(
    const NodeRecord& parent, const NodeRecord& left, const NodeRecord& right, double tree_weight) {
  const double decrease = parent.impurity -
                          __dmul_rn(right.weight / parent.weight, right.impurity) -
                          __dmul_rn(left.weight / parent.weight, left.impurity);
  return __dmul_rn(parent.weight / tree_weight, decrease);
}
