// Turns scores[class][sample] into the gradient of the mean log loss with respect to them.
// One class means a binary problem. A thread takes every `lanes`-th sample, and leaves in
// partials[lane] its share of the loss, then of each intercept's gradient, for reduce_partials.
// Blocks do not cooperate.
#include "device/prelude.cuh"

extern "C" __global__ void logistic_residuals(
    real* scores, const real* __restrict__ intercepts, const int* __restrict__ labels,
    const double* __restrict__ weights, int64 classes, int64 samples, double total_weight,
    int64 lanes, double* partials) {
  const int64 lane = GLOBAL_THREAD;
  if (lane >= lanes) return;
  double loss = 0;
  for (int64 sample = lane; sample < samples; sample += lanes) {
    real* own = scores + sample;
    const int label = labels[sample];
    const double weight = (weights ? weights[sample] : 1.0) / total_weight;
    if (classes == 1) {
      // The margin is positive where the model is right; exp never sees a positive argument.
      const double sign = label ? 1.0 : -1.0, margin = sign * (*own + intercepts[0]);
      const double small = exp(-fabs(margin));
      loss += weight * (log1p(small) + fmax(-margin, 0.0));
      *own = -sign * weight * (margin > 0 ? small : 1.0) / (1.0 + small);
      continue;
    }
    double largest = -INF, sum = 0;
    for (int64 k = 0; k < classes; ++k)
      largest = fmax(largest, (double)(own[k * samples] + intercepts[k]));
    for (int64 k = 0; k < classes; ++k) sum += exp(own[k * samples] + intercepts[k] - largest);
    loss += weight * (log(sum) + (largest - (own[label * samples] + intercepts[label])));
    for (int64 k = 0; k < classes; ++k) {
      const double probability = exp(own[k * samples] + intercepts[k] - largest) / sum;
      own[k * samples] = weight * (probability - (k == label));
    }
  }
  partials += lane * (1 + classes);
  partials[0] = loss;
  for (int64 k = 0; k < classes; ++k) {
    double sum = 0;
    for (int64 sample = lane; sample < samples; sample += lanes)
      sum += scores[k * samples + sample];
    partials[1 + k] = sum;
  }
}
