// Computes a node's weight, statistics and impurity. With W, S and p as in criteria.cuh, and
// m = S / W, the impurity is the mean over outputs of
//   gini            1 - sum over classes of p^2
//   entropy         -sum over classes of p log2 p
//   squared_error   sum of w_i (y_i - m)^2 / W
//   poisson         sum of w_i (y_i ln(y_i / m) - (y_i - m)) / W
//   absolute_error  sum of w_i |y_i - median| / W
#pragma once
#include "device/prelude.cuh"
#include "criteria.cuh"
#include "medians.cuh"
#include "records.cuh"
#include "thread_group.cuh"

// With exact sums, the squared error is computed as in scikit-learn, whose rounding decides whether
// a split of no gain is made. Otherwise it comes from deviations, which keep their digits far
// from zero.
template <int THREADS>
DEVICE double regression_impurity(
    const Problem& problem, const Sample* samples, int size, double weight, const double* sums) {
  const bool from_squares = CRITERION == SQUARED_ERROR && problem.has_exact_sums;
  double loss = 0;
  for (int output = 0; output < problem.n_outputs; ++output) {
    if (CRITERION == POISSON && sums[output] <= 10 * EPSILON) return INF;
    const double center = from_squares ? 0 : USES_MEDIAN ? sums[0] : sums[output] / weight;
#pragma unroll 4
    for (int i = ThreadGroup<THREADS>::rank(); i < size; i += THREADS) {
      const Sample sample = samples[i];
      const double y = problem.target(sample, output);
      if (CRITERION == SQUARED_ERROR) loss += sample.weight * ((y - center) * (y - center));
      if (CRITERION == POISSON) {
        loss += sample.weight * ((y > 0 ? y * log(y / center) : 0) - (y - center));
      }
      if (CRITERION == ABSOLUTE_ERROR) loss += sample.weight * fabs(y - center);
    }
  }
  double impurity = ThreadGroup<THREADS>::sum(loss) / weight;
  for (int output = 0; from_squares && output < problem.n_outputs; ++output)
    impurity -= __dmul_rn(sums[output] / weight, sums[output] / weight);
  return problem.n_outputs > 1 ? impurity / problem.n_outputs : impurity;
}

// Fills in the node's weight and impurity, and `sums`: one for each statistic, or the median.
template <int THREADS>
DEVICE void compute_node_statistics(
    const Problem& problem, const Sample* samples, NodeRecord& node, double* sums) {
  const bool writes = ThreadGroup<THREADS>::rank() == 0;
  Side all_samples;
  for (int stat = 0; stat < problem.n_stats(); stat += STATS_PER_PASS) {
    StatSums own{stat};
#pragma unroll 4
    for (int i = ThreadGroup<THREADS>::rank(); i < node.size; i += THREADS)
      own.add(problem, samples[i]);
    own.sum_over_group<THREADS>(problem);
    all_samples.weight = node.weight = own.weight;
    if (USES_MEDIAN) {
      own.sums[0] = weighted_median<THREADS>(problem, samples, node.size, node.weight);
    }
    own.for_each(problem, [&](int each, double sum, bool ends_output) {
      if (writes) sums[each] = sum;
      if (IS_CLASSIFIER) all_samples.add_stat(sum);
      if (ends_output) all_samples.end_output();
    });
  }
  ThreadGroup<THREADS>::sync();
  node.impurity =
      IS_CLASSIFIER ? all_samples.class_impurity(problem.n_outputs)
                    : regression_impurity<THREADS>(problem, samples, node.size, node.weight, sums);
}

// scikit-learn's `impurity_improvement`:
//   W / W_root * (impurity - W_right / W * right impurity - W_left / W * left impurity).
DEVICE double improvement(
    const NodeRecord& parent, const NodeRecord& left, const NodeRecord& right, double tree_weight) {
  const double decrease = parent.impurity -
                          __dmul_rn(right.weight / parent.weight, right.impurity) -
                          __dmul_rn(left.weight / parent.weight, left.impurity);
  return __dmul_rn(parent.weight / tree_weight, decrease);
}
