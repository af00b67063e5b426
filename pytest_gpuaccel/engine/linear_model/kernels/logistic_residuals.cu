// Turns a linear classifier's scores into the gradient of the mean log loss with respect to them:
//
//   weight / total_weight * (softmax(scores + intercepts) - one_hot(label))
//
// One score means a binary problem, with the logistic function in place of the softmax. Several
// models can share the samples, each with its own weights. A thread takes every `n_partials`-th
// sample of one model. Blocks do not cooperate.
//
//   scores      in/out  [n_models][n_scores][n_samples], without intercepts; then the gradient
//   intercepts  in      [n_models][n_scores]
//   labels      in      [n_samples]
//   weights     in      [n_samples][n_models], or null for ones
//   partials    out     [n_partials][n_models][1 + n_scores], for reduce_partials: each thread's
//                       part of the loss, then of each intercept's gradient
#include "device/prelude.cuh"

extern "C" __global__ void logistic_residuals(
    real* scores, const real* __restrict__ intercepts, const int* __restrict__ labels,
    const double* __restrict__ weights, int64 n_models, int64 n_scores, int64 n_samples,
    double total_weight, int64 n_partials, double* partials) {
  const int64 partial = GLOBAL_THREAD % n_partials, model = GLOBAL_THREAD / n_partials;
  if (model >= n_models) return;
  scores += model * n_scores * n_samples;
  intercepts += model * n_scores;
  double loss = 0;
  for (int64 sample = partial; sample < n_samples; sample += n_partials) {
    real* column = scores + sample;
    const int label = labels[sample];
    const double weight = (weights ? weights[sample * n_models + model] : 1.0) / total_weight;
    if (n_scores == 1) {
      // The margin is positive where the model is right; exp never sees a positive argument.
      const double sign = label ? 1.0 : -1.0, margin = sign * (*column + intercepts[0]);
      const double odds = exp(-fabs(margin));
      loss += weight * (log1p(odds) + fmax(-margin, 0.0));
      *column = -sign * weight * (margin > 0 ? odds : 1.0) / (1.0 + odds);
      continue;
    }
    double largest = -INF, sum = 0;
    for (int64 k = 0; k < n_scores; ++k) {
      largest = fmax(largest, (double)(column[k * n_samples] + intercepts[k]));
    }
    for (int64 k = 0; k < n_scores; ++k) {
      sum += exp(column[k * n_samples] + intercepts[k] - largest);
    }
    loss += weight * (log(sum) + (largest - (column[label * n_samples] + intercepts[label])));
    for (int64 k = 0; k < n_scores; ++k) {
      const double probability = exp(column[k * n_samples] + intercepts[k] - largest) / sum;
      column[k * n_samples] = weight * (probability - (k == label));
    }
  }
  partials += (partial * n_models + model) * (1 + n_scores);
  partials[0] = loss;
  for (int64 k = 0; k < n_scores; ++k) {
    double sum = 0;
    for (int64 sample = partial; sample < n_samples; sample += n_partials) {
      sum += scores[k * n_samples + sample];
    }
    partials[1 + k] = sum;
  }
}
