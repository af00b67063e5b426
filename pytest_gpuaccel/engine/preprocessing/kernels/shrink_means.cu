// Each category's mean target, shrunk towards the prior mean, as in Micci-Barreca (2001).
// Table 0 is from all the folds, and table f + 1 from all but fold f.
// A negative `smooth` asks for the empirical Bayes weight, n v / (n v + the category's variance),
// where v is the prior variance. Otherwise the weight is n / (n + smooth).
// A thread takes one table, category and output. Blocks do not cooperate.
//   moments    in   [n_categories][n_folds][n_outputs][3], from segment_moments
//   priors     in   [n_tables][n_outputs][2]: mean and variance
//   encodings  out  [n_categories][n_tables][n_outputs]
#include "device/prelude.cuh"

extern "C" __global__ void shrink_means(
    const double* __restrict__ moments, int64 n_categories, int64 n_folds, int64 n_outputs,
    const double* __restrict__ priors, int64 n_tables, double smooth, double* encodings) {
  const int64 category = GLOBAL_THREAD / (n_tables * n_outputs);
  if (category >= n_categories) return;
  const int64 output = GLOBAL_THREAD % n_outputs, table = GLOBAL_THREAD / n_outputs % n_tables;
  double count = 0, mean = 0, squares = 0;
  for (int64 fold = 0; fold < n_folds; ++fold) {  // by Chan's update
    const double* own = moments + 3 * ((category * n_folds + fold) * n_outputs + output);
    if (fold + 1 == table || !own[0]) continue;
    const double delta = own[1] - mean, share = own[0] / (count + own[0]);
    squares += own[2] + delta * delta * count * share;
    mean += delta * share;
    count += own[0];
  }
  const double* prior = priors + 2 * (table * n_outputs + output);
  const double weight = smooth < 0 ? prior[1] * count / (prior[1] * count + squares / count)
                                   : count / (count + smooth);
  encodings[GLOBAL_THREAD] = isnan(weight) ? prior[0] : weight * mean + (1 - weight) * prior[0];
}
