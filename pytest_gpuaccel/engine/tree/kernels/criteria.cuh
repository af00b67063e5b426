// The training data, a node's rows, and the score of a split.
// A channel is one class of one output, or for regression one output. All that a criterion needs
// of a set of rows is their weight, and their weighted sum in each channel; but see medians.cuh.
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "logarithm.cuh"

enum Criterion { GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR };
constexpr Criterion CRITERION = Criterion(VARIANT % 10 / 2);
constexpr bool RANDOM_SPLITS = VARIANT % 2, CLASSIFIES = CRITERION <= ENTROPY;
constexpr bool BY_MEDIAN = CRITERION == ABSOLUTE_ERROR, SPARSE = VARIANT >= 10;
constexpr double EPSILON = 0x1p-52;

struct Problem {
  MatrixView<float> X, by_column;  // the second, for sparse rows alone
  const bool* has_missing;         // for each feature, or null; only random splits ask
  const double* targets;
  int features, outputs, classes;
  int max_features, min_leaf;
  // Values of a feature that are no farther apart than this count as equal.
  float tolerance;
  // Whether weights and targets are whole numbers, whose sums are the same in any order.
  bool is_whole;
  // Whether a random split draws the side for missing values before its threshold.
  bool draws_side_first;

  DEVICE int channels() const { return outputs * classes; }
  DEVICE float value(int row, int feature) const {
    return SPARSE ? X.row(row).find(feature) : X.values[(int64)row * features + feature];
  }
  DEVICE double target(const Entry& entry, int output) const {
    return targets[(int64)entry.row * outputs + output];
  }
  // What a row adds to a channel.
  DEVICE double share(const Entry& entry, int output, int label) const {
    if (CLASSIFIES)
      return (output ? (int)target(entry, output) : entry.label) == label ? entry.weight : 0.0;
    return __dmul_rn(entry.weight, target(entry, output));
  }
};

struct Rows {
  const Entry* entries;
  int start, size;    // among its tree's entries
  const int* places;  // for sparse data: where each row of X is among those, or -1
  const double* sums;
  double weight, min_leaf_weight;
};

// The scores of a split's two sides add up to what it is chosen by. The arithmetic is ordered, and
// kept from fusing, so that whole-number weights round as they do in scikit-learn: ties are common.
struct Side {
  double weight, of_output = 0, of_all = 0;

  DEVICE void add_channel(double sum) {
    if (CRITERION == GINI) of_output += __dmul_rn(sum, sum);
    if (CRITERION == ENTROPY && sum > 0)
      of_all -= __dmul_rn(sum / weight, log_base_2(sum / weight));
    if (CRITERION == SQUARED_ERROR) of_all += __dmul_rn(sum, sum);
    if (CRITERION == POISSON)
      of_all += sum > 10 * EPSILON ? __dmul_rn(sum, log_base_2(sum / weight)) : -INF;
  }
  DEVICE void end_output() {
    if (CRITERION == GINI) of_all += 1 - of_output / (weight * weight), of_output = 0;
  }
  DEVICE double class_impurity(int outputs) const {
    return outputs > 1 ? of_all / outputs : of_all;
  }
  DEVICE double score(int outputs) const {
    if (CLASSIFIES) return __dmul_rn(-weight, class_impurity(outputs));
    return CRITERION == POISSON ? of_all : of_all / weight;
  }
};

// Both sides of a split: the one whose rows were summed, and the rest of the node.
struct Sides {
  Side summed, rest;

  static DEVICE Sides of(const Rows& rows, double weight) {
    return {{weight}, {rows.weight - weight}};
  }

  DEVICE bool are_allowed(const Problem& problem, const Rows& rows, int size) const {
    return min(size, rows.size - size) >= problem.min_leaf && rest.weight > 0 &&
           fmin(summed.weight, rest.weight) >= rows.min_leaf_weight;
  }
  DEVICE void add_channel(double sum, double total) {
    summed.add_channel(sum);
    // Poisson forbids a side of zeros, which this subtraction leaves a little above zero.
    rest.add_channel(CRITERION == POISSON && total - sum <= total * 0x1p-44 ? 0 : total - sum);
  }
  DEVICE void end_output() { summed.end_output(), rest.end_output(); }
  DEVICE double score(int outputs) const { return summed.score(outputs) + rest.score(outputs); }
};

// The weight of some rows, and their sums in a few channels: one pass over the rows fills them all.
constexpr int CHANNELS_AT_ONCE = 4;
struct ChannelSums {
  int first_channel;
  double weight = 0, sums[CHANNELS_AT_ONCE] = {};

  DEVICE void add(const Problem& problem, const Entry& entry) {
    weight += entry.weight;
#pragma unroll
    for (int j = 0; j < CHANNELS_AT_ONCE; ++j) {
      const int channel = first_channel + j;
      const int output = !CLASSIFIES           ? channel
                         : problem.outputs > 1 ? channel / problem.classes
                                               : 0;
      if (channel < problem.channels())
        sums[j] += problem.share(entry, output, channel - output * problem.classes);
    }
  }

  template <int TEAM>
  DEVICE void sum_over_team(const Problem& problem) {
    weight = Team<TEAM>::sum(weight);
#pragma unroll
    for (int j = 0; j < CHANNELS_AT_ONCE; ++j)
      if (first_channel + j < problem.channels()) sums[j] = Team<TEAM>::sum(sums[j]);
  }

  // Calls visit(channel, sum, whether the channel is its output's last).
  template <class Visit>
  DEVICE void for_each(const Problem& problem, Visit visit) const {
    const int end = min(first_channel + CHANNELS_AT_ONCE, problem.channels());
#pragma unroll 1
    for (int channel = first_channel; channel < end; ++channel) {
      double sum = sums[0];
#pragma unroll
      for (int j = 1; j < CHANNELS_AT_ONCE; ++j) sum = channel == first_channel + j ? sums[j] : sum;
      visit(
          channel, sum,
          CLASSIFIES && (problem.outputs > 1 ? (channel + 1) % problem.classes == 0
                                             : channel + 1 == problem.classes));
    }
  }
};

// Values up to `threshold` go left. With a score of minus infinity, there is no split.
struct Split {
  double score, threshold;
  int64 order;  // in which scikit-learn meets it, which keeps the first of equals
  int feature, left_size;
  bool missing_left;

  DEVICE bool exists() const { return score > -INF; }
  DEVICE bool loses_to(double other_score, int64 other_order) const {
    return other_score > score || (other_score == score && other_order < order);
  }
  DEVICE bool sends_left(float value) const {
    return isnan(value) ? missing_left : value <= threshold;
  }
};
#define NO_SPLIT (Split{-INF})
