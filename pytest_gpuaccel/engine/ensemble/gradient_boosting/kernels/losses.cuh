// The losses of gradient boosting, for a target y and a raw prediction r, with e = y - r.
//
//                 loss                              negative gradient
// squared_error   e^2 / 2                           e
// absolute_error  |e|                               1 if e >= 0, else -1
// quantile        q e if e >= 0, else (q - 1) e     q if e >= 0, else q - 1
// huber           e^2 / 2 if |e| <= d,              e, clipped to [-d, d]
//                 else d (|e| - d / 2)
// binomial        log(1 + exp(r)) - y r             y - expit(r)
// exponential     exp(-r) if y is 1, else exp(r)    exp(-r) if y is 1, else -exp(r)
// multinomial     log(sum of exp(r_k)) - r_y        [y = k] - softmax(r)_k
#pragma once
#include "device/prelude.cuh"

// These two are in the order of objective.py.
enum Loss { SQUARED_ERROR, ABSOLUTE_ERROR, QUANTILE, HUBER, BINOMIAL, EXPONENTIAL, MULTINOMIAL };
enum Part { IN_BAG, OUT_OF_BAG, VALIDATION, N_PARTS };

struct BoostingProblem {
  int64 loss, n_rows, n_outputs;
  double quantile;        // q
  const double* delta;    // [1]: d
  const double* targets;  // [n_rows]: values, or class indices
  const double* weights;  // [n_rows]
};

// A row's largest raw prediction, and the sum of exp(r_k - largest).
struct SoftmaxTerms {
  double largest, sum;
};

// `raw` points into raw_predictions[output][row], at the row's first output.
DEVICE SoftmaxTerms softmax_terms(const BoostingProblem& problem, const double* raw) {
  SoftmaxTerms terms{raw[0], 0};
  for (int64 k = 1; k < problem.n_outputs; ++k) {
    terms.largest = fmax(terms.largest, raw[k * problem.n_rows]);
  }
  for (int64 k = 0; k < problem.n_outputs; ++k) {
    terms.sum += exp(raw[k * problem.n_rows] - terms.largest);
  }
  return terms;
}

DEVICE double row_loss(const BoostingProblem& problem, double y, const double* raw) {
  const double r = raw[0], error = y - r, size = fabs(error), delta = *problem.delta;
  switch (problem.loss) {
    case SQUARED_ERROR:
      return 0.5 * error * error;
    case ABSOLUTE_ERROR:
      return size;
    case QUANTILE:
      return (error >= 0 ? problem.quantile : 1 - problem.quantile) * size;
    case HUBER:
      return size <= delta ? 0.5 * size * size : delta * (size - 0.5 * delta);
    case BINOMIAL:
      return (fmax(r, 0.0) - y * r) + log1p(exp(-fabs(r)));
    case EXPONENTIAL:
      return y / exp(r) + (1 - y) * exp(r);
    default:
      const SoftmaxTerms terms = softmax_terms(problem, raw);
      return log(terms.sum) + terms.largest - raw[(int64)y * problem.n_rows];
  }
}

// For the losses with one output.
DEVICE double negative_gradient(const BoostingProblem& problem, double y, double r) {
  switch (problem.loss) {
    case SQUARED_ERROR:
      return y - r;
    case ABSOLUTE_ERROR:
      return y >= r ? 1 : -1;
    case QUANTILE:
      return y >= r ? problem.quantile : problem.quantile - 1;
    case HUBER:
      return fmax(-*problem.delta, fmin(y - r, *problem.delta));
    case BINOMIAL:
      // Written so that neither a probability near 0 nor one near 1 loses its digits.
      return r > -37 ? (y * exp(-r) - (1 - y)) / (1 + exp(-r)) : y - exp(r);
    default:
      return y / exp(r) - (1 - y) * exp(r);
  }
}
