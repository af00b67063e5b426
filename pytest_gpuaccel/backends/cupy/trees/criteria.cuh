// A node's rows, its impurity, and the score of one side of a split.
// A channel is one class of one output, or for regression one output. All that a criterion needs
// of a set of rows is their weight, and their weighted sum in each channel.
enum Criterion { GINI, ENTROPY, SQUARED_ERROR, POISSON };
constexpr Criterion CRITERION = Criterion(VARIANT / 2);
constexpr bool RANDOM_SPLITS = VARIANT % 2, CLASSIFIES = CRITERION <= ENTROPY;
constexpr double EPSILON = 0x1p-52, LN_2 = 0.6931471805599453;

struct Problem {
  const float* X;
  const double* targets;
  int features, outputs, classes;
  int max_features, min_leaf;
  // Values of a feature that are no farther apart than this count as equal.
  float tolerance;
  bool has_missing;

  DEVICE int channels() const { return CLASSIFIES ? outputs * classes : outputs; }
  DEVICE float value(int row, int feature) const { return X[(count)row * features + feature]; }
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
  // `describe` fills in the rest. No sum over some of the rows exceeds `magnitude`.
  double* sums;
  double weight, impurity, magnitude;
};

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
  const double rise = score - whole_side(problem, rows).score(problem.outputs);
  return CLASSIFIES ? rise : rise / problem.outputs;
}

// From deviations, so that targets far from zero lose no digits.
DEVICE void measure_regression(const Problem& problem, Rows& rows) {
  double loss = 0, magnitude = 0;
  for (int output = 0; output < problem.outputs; ++output) {
    const double mean = rows.sums[output] / rows.weight;
#pragma unroll 4
    for (int i = threadIdx.x; i < rows.size; i += BLOCK_THREADS) {
      const Entry entry = rows.entries[i];
      const double y = problem.target(entry, output);
      const double deviance = CRITERION == POISSON ? (y > 0 ? y * log(y / mean) : 0) - (y - mean)
                                                   : (y - mean) * (y - mean);
      loss += entry.weight * deviance;
      magnitude += entry.weight * fabs(y);
    }
  }
  block_scan(loss, rows.impurity);
  block_scan(magnitude, rows.magnitude);
  rows.impurity /= rows.weight * problem.outputs;
  for (int output = 0; CRITERION == POISSON && output < problem.outputs; ++output)
    if (rows.sums[output] <= EPSILON) rows.impurity = INFINITE;
}

// By the whole block. A warp takes a channel at a time; the one after the last is the weight.
DEVICE void describe(const Problem& problem, Rows& rows) {
  __shared__ double weight;
  for (int channel = OWN_WARP; channel <= problem.channels(); channel += WARPS) {
    const bool weighs = channel == problem.channels();
    const int output = channel / problem.classes, label = channel % problem.classes;
    double sum = 0;
#pragma unroll 8
    for (int i = LANE; i < rows.size; i += WARP) {
      const Entry entry = rows.entries[i];
      sum += weighs ? entry.weight : problem.share(entry, output, label);
    }
    sum = warp_sum(sum);
    if (LANE == 0) *(weighs ? &weight : rows.sums + channel) = sum;
  }
  __syncthreads();
  rows.magnitude = rows.weight = weight;
  if (CLASSIFIES) rows.impurity = whole_side(problem, rows).class_impurity(problem.outputs);
  else measure_regression(problem, rows);
}
