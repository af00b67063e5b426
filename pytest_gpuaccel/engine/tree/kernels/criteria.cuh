// The training data, a node's samples, and the score of a split under each criterion.
//
// A criterion needs only a set's total weight W and its statistics: a weighted sum S for each class
// of each output, or for regression for each output.
//   classification  S[output][class] = sum of w_i over the samples of that class
//   regression      S[output]        = sum of w_i y_i
//
// A node takes the split with the highest score(left) + score(right), which plays the part of
// scikit-learn's `proxy_impurity_improvement`. With p = S / W, one side's score is
//   gini            -W * mean over outputs of (1 - sum over classes of p^2)
//   entropy         -W * mean over outputs of (-sum over classes of p log2 p)
//   squared_error   sum over outputs of S^2 / W
//   poisson         sum over outputs of S log2(S / W), or -infinity if any S is zero
//   absolute_error  -sum of w_i |y_i - median|, which needs more than sums: see medians.cuh
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "logarithm.cuh"
#include "records.cuh"
#include "thread_group.cuh"

enum Criterion { GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR };
constexpr Criterion CRITERION = Criterion(VARIANT % 10 / 2);
constexpr bool RANDOM_SPLITS = VARIANT % 2, IS_CLASSIFIER = CRITERION <= ENTROPY;
constexpr bool USES_MEDIAN = CRITERION == ABSOLUTE_ERROR, SPARSE = VARIANT >= 10;
constexpr double EPSILON = 0x1p-52;

// The data and the splitter's parameters, which all nodes of all trees share.
struct Problem {
  MatrixView<float> X, X_csc;  // the second only for sparse X
  const bool* has_missing;     // for each feature, or null; only random splits read it
  const double* targets;
  int n_features, n_outputs, n_classes;
  int max_features, min_samples_leaf;
  // Values of a feature that are no farther apart than this count as equal.
  float feature_threshold;
  // Whether weights and targets are integers, whose sums are the same in any order.
  bool has_exact_sums;
  // Whether a random split draws the side for missing values before its threshold.
  bool draws_missing_side_first;

  DEVICE int n_stats() const { return n_outputs * n_classes; }
  DEVICE float value(int row, int feature) const {
    return SPARSE ? X.row(row).find(feature) : X.values[(int64)row * n_features + feature];
  }
  DEVICE double target(const Sample& sample, int output) const {
    return targets[(int64)(sample.row + (IS_CLASSIFIER ? 0 : sample.label)) * n_outputs + output];
  }
  // Returns what a sample adds to one statistic.
  DEVICE double contribution(const Sample& sample, int output, int label) const {
    if (IS_CLASSIFIER) {
      return (output ? (int)target(sample, output) : sample.label) == label ? sample.weight : 0.0;
    }
    return __dmul_rn(sample.weight, target(sample, output));
  }
};

struct NodeSamples {
  const Sample* samples;
  int start, size;       // among its tree's samples
  const int* positions;  // for sparse data: where each row of X is among those, or -1
  const double* sums;
  double weight, min_weight_leaf;
};

// Accumulates one side's score. The arithmetic is ordered, and kept from fusing, so that integer
// weights round as they do in scikit-learn: ties are common.
struct Side {
  double weight, sum_of_squares = 0, sum_of_terms = 0;

  DEVICE void add_stat(double sum) {
    if (CRITERION == GINI) sum_of_squares += __dmul_rn(sum, sum);
    if (CRITERION == ENTROPY && sum > 0) {
      sum_of_terms -= __dmul_rn(sum / weight, log_base_2(sum / weight));
    }
    if (CRITERION == SQUARED_ERROR) sum_of_terms += __dmul_rn(sum, sum);
    if (CRITERION == POISSON) {
      sum_of_terms += sum > 10 * EPSILON ? __dmul_rn(sum, log_base_2(sum / weight)) : -INF;
    }
  }
  DEVICE void end_output() {
    if (CRITERION == GINI) {
      sum_of_terms += 1 - sum_of_squares / (weight * weight);
      sum_of_squares = 0;
    }
  }
  DEVICE double class_impurity(int n_outputs) const {
    return n_outputs > 1 ? sum_of_terms / n_outputs : sum_of_terms;
  }
  DEVICE double score(int n_outputs) const {
    if (IS_CLASSIFIER) return __dmul_rn(-weight, class_impurity(n_outputs));
    return CRITERION == POISSON ? sum_of_terms : sum_of_terms / weight;
  }
};

// Both sides of a split: the one whose rows were summed, and the rest of the node.
struct Sides {
  Side summed, rest;

  static DEVICE Sides of(const NodeSamples& node, double weight) {
    return {{weight}, {node.weight - weight}};
  }

  DEVICE bool are_allowed(const Problem& problem, const NodeSamples& node, int size) const {
    return min(size, node.size - size) >= problem.min_samples_leaf && rest.weight > 0 &&
           fmin(summed.weight, rest.weight) >= node.min_weight_leaf;
  }
  DEVICE void add_stat(double sum, double total) {
    summed.add_stat(sum);
    // Poisson forbids a side of zeros, which this subtraction leaves a little above zero.
    rest.add_stat(CRITERION == POISSON && total - sum <= total * 0x1p-44 ? 0 : total - sum);
  }
  DEVICE void end_output() {
    summed.end_output();
    rest.end_output();
  }
  DEVICE double score(int n_outputs) const {
    return summed.score(n_outputs) + rest.score(n_outputs);
  }
};

// The weight of some samples and a few of their statistics, which one pass over them fills.
constexpr int STATS_PER_PASS = 4;
struct StatSums {
  int first_stat;
  double weight = 0, sums[STATS_PER_PASS] = {};

  DEVICE void add(const Problem& problem, const Sample& sample) {
    weight += sample.weight;
#pragma unroll
    for (int j = 0; j < STATS_PER_PASS; ++j) {
      const int stat = first_stat + j;
      const int output = !IS_CLASSIFIER          ? stat
                         : problem.n_outputs > 1 ? stat / problem.n_classes
                                                 : 0;
      if (stat < problem.n_stats()) {
        sums[j] += problem.contribution(sample, output, stat - output * problem.n_classes);
      }
    }
  }

  template <int THREADS>
  DEVICE void sum_over_group(const Problem& problem) {
    weight = ThreadGroup<THREADS>::sum(weight);
#pragma unroll
    for (int j = 0; j < STATS_PER_PASS; ++j)
      if (first_stat + j < problem.n_stats()) sums[j] = ThreadGroup<THREADS>::sum(sums[j]);
  }

  // Calls visit(stat, sum, whether the statistic is its output's last).
  template <class Visit>
  DEVICE void for_each(const Problem& problem, Visit visit) const {
    const int end = min(first_stat + STATS_PER_PASS, problem.n_stats());
#pragma unroll 1
    for (int stat = first_stat; stat < end; ++stat) {
      double sum = sums[0];
#pragma unroll
      for (int j = 1; j < STATS_PER_PASS; ++j) sum = stat == first_stat + j ? sums[j] : sum;
      visit(
          stat, sum,
          IS_CLASSIFIER && (problem.n_outputs > 1 ? (stat + 1) % problem.n_classes == 0
                                                  : stat + 1 == problem.n_classes));
    }
  }
};

// Values up to `threshold` go left. With a score of minus infinity, there is no split.
struct Split {
  double score, threshold;
  int64 order;  // when scikit-learn would reach it; of equal scores, the first wins
  int feature, left_size;
  bool missing_go_to_left;

  DEVICE bool exists() const { return score > -INF; }
  DEVICE bool is_worse_than(double other_score, int64 other_order) const {
    return other_score > score || (other_score == score && other_order < order);
  }
  DEVICE bool sends_left(float value) const {
    return isnan(value) ? missing_go_to_left : value <= threshold;
  }
};
#define NO_SPLIT (Split{-INF})
