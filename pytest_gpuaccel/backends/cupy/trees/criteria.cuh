// A node's rows, and the score of one side of a split.
// A channel is one class of one output, or for regression one output. All that a criterion needs
// of a set of rows is their weight, and their weighted sum in each channel; but see medians.cuh.
#include "../numerics/rows.cuh"

enum Criterion { GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR };
constexpr Criterion CRITERION = Criterion(VARIANT % 10 / 2);
constexpr bool RANDOM_SPLITS = VARIANT % 2, CLASSIFIES = CRITERION <= ENTROPY;
constexpr bool BY_MEDIAN = CRITERION == ABSOLUTE_ERROR, SPARSE = VARIANT >= 10;
constexpr double EPSILON = 0x1p-52, LN_2 = 0.6931471805599453;

struct Problem {
  Matrix<float> X, by_column;  // the second, for sparse rows alone
  const double* targets;
  int features, outputs, classes;
  int max_features, min_leaf;
  // Values of a feature that are no farther apart than this count as equal.
  float tolerance;
  bool has_missing;

  DEVICE int channels() const { return CLASSIFIES ? outputs * classes : outputs; }
  DEVICE float value(int row, int feature) const {
    return SPARSE ? X.row(row).find(feature) : X.values[(count)row * features + feature];
  }
  DEVICE double target(const Entry& entry, int output) const {
    return targets[(count)entry.row * outputs + output];
  }
  DEVICE int label(const Entry& entry, int output) const {
    return output ? (int)target(entry, output) : entry.label;
  }
  // What a row adds to a channel.
  DEVICE double share(const Entry& entry, int output, int label_wanted) const {
    if (CLASSIFIES) return label(entry, output) == label_wanted ? entry.weight : 0.0;
    return __dmul_rn(entry.weight, target(entry, output));
  }
};

struct Rows {
  const Entry* entries;
  int size;
  double min_leaf_weight;
  int* places;  // for each row of X; see sparsity.cuh
  // `describe` fills in the rest. No sum over some of the rows exceeds `magnitude`.
  double* sums;  // or the median
  double weight, impurity, magnitude;
};

// What other rows leave of a channel's sum. Where it cannot be negative, rounding must not pass for some.
DEVICE double left_over(double total, double taken) {
  return CRITERION != SQUARED_ERROR && total - taken <= total * 0x1p-36 ? 0 : total - taken;
}

// The scores of a split's two sides add up to what it is chosen by. The arithmetic is ordered, and
// kept from fusing, so that whole-number weights round as they do in scikit-learn: ties are common.
struct Side {
  double weight, of_output = 0, of_all = 0;

  DEVICE void add_channel(double sum) {
    if (CRITERION == GINI) of_output += __dmul_rn(sum, sum);
    if (CRITERION == ENTROPY && sum > 0) of_all -= __dmul_rn(sum / weight, log(sum / weight) / LN_2);
    if (CRITERION == SQUARED_ERROR) of_all += __dmul_rn(sum, sum);
    if (CRITERION == POISSON) of_all += sum > EPSILON ? __dmul_rn(sum, log(sum / weight)) : -INFINITE;
  }
  DEVICE void end_output() {
    if (CRITERION == GINI) of_all += 1 - of_output / (weight * weight), of_output = 0;
  }
  DEVICE double class_impurity(int outputs) const { return outputs > 1 ? of_all / outputs : of_all; }
  DEVICE double score(int outputs) const {
    if (CLASSIFIES) return __dmul_rn(-weight, class_impurity(outputs));
    return CRITERION == POISSON ? of_all : of_all / weight;
  }
};

DEVICE Side whole_side(const Problem& problem, const Rows& rows) {
  Side side{rows.weight};
  for (int output = 0; output < problem.outputs; ++output) {
    for (int k = 0; k < problem.classes; ++k) side.add_channel(rows.sums[output * problem.classes + k]);
    side.end_output();
  }
  return side;
}

// By how much a split of that score lowers the node's impurity, times its weight.
DEVICE double gain(const Problem& problem, const Rows& rows, double score) {
  if (BY_MEDIAN) return score + rows.weight * rows.impurity;
  const double rise = score - whole_side(problem, rows).score(problem.outputs);
  return CLASSIFIES ? rise : rise / problem.outputs;
}
