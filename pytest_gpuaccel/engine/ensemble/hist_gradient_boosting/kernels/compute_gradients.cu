// Computes each training row's weighted gradient and hessian of the loss, with respect to its raw
// prediction r. A thread strides over the rows, once for each output.
//
//                loss, up to a constant            gradient             hessian
//   SQUARED      (r - y)^2 / 2                     r - y                1
//   ABSOLUTE     |r - y|                           1 if r > y, else -1  1
//   PINBALL      gradient * (r - y)                (r > y) - quantile   1
//   POISSON      exp(r) - y r                      exp(r) - y           exp(r)
//   GAMMA        r + y exp(-r)                     1 - y exp(-r)        y exp(-r)
//   BINOMIAL     ln(1 + exp(r)) - y r              p - y                p (1 - p)
//   MULTINOMIAL  ln(sum over k of exp(r_k)) - r_y  p_k - (y == k)       p_k (1 - p_k)
// where p is expit(r) for two classes, and softmax(r) for more.
//
// raw_predictions  in       [n_outputs][n_rows]
// y, weights       in       [n_rows]; `weights` may be null
// softmax_terms    scratch  [n_rows][2]; null unless MULTINOMIAL
// gradient_pairs   out      [n_outputs][n_training_rows]
// max_magnitudes   in/out   [n_outputs][2]: raised to the bits of the largest |gradient|, |hessian|
// loss_partials    out      [gridDim.x][2], or null: each block's training and validation loss
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "records.cuh"

// In the order of losses.py.
enum Loss { SQUARED, ABSOLUTE, PINBALL, POISSON, GAMMA, BINOMIAL, MULTINOMIAL };

struct LossTerms {
  double loss, gradient, hessian;
};

DEVICE LossTerms loss_terms(int64 loss, double quantile, double y, double raw_prediction) {
  const double error = raw_prediction - y;
  if (loss == SQUARED) return {error * error / 2, error, 1};
  if (loss == ABSOLUTE) return {fabs(error), error > 0 ? 1.0 : -1.0, 1};
  if (loss == PINBALL) {
    const double gradient = error > 0 ? 1 - quantile : -quantile;
    return {gradient * error, gradient, 1};
  }
  if (loss == POISSON) {
    const double mean = exp(raw_prediction);
    return {mean - y * raw_prediction, mean - y, mean};
  }
  if (loss == GAMMA) {
    const double ratio = __dmul_rn(y, exp(-raw_prediction));
    return {raw_prediction + ratio, 1 - ratio, ratio};
  }
  const double odds = exp(-fabs(raw_prediction));  // of the less likely class
  const double denominator = 1 + odds;
  const bool is_correct = (raw_prediction > 0) == (y > 0);
  const double error_probability = (is_correct ? odds : 1) / denominator;
  return {log1p(odds) + (is_correct ? 0 : fabs(raw_prediction)),
          y > 0 ? -error_probability : error_probability, odds / (denominator * denominator)};
}

// The first output's pass leaves each row's largest raw prediction and its sum of exponentials in
// `softmax_terms`.
DEVICE LossTerms multinomial_terms(
    const double* raw_predictions, int64 stride, int64 n_classes, int64 output, int64 y,
    double* softmax_terms) {
  if (!output) {
    double top = raw_predictions[0], sum = 0;
    for (int64 k = 1; k < n_classes; ++k) top = fmax(top, raw_predictions[k * stride]);
    for (int64 k = 0; k < n_classes; ++k) sum += exp(raw_predictions[k * stride] - top);
    softmax_terms[0] = top;
    softmax_terms[1] = sum;
  }
  const double raw_prediction = raw_predictions[output * stride];
  const double probability = exp(raw_prediction - softmax_terms[0]) / softmax_terms[1];
  const bool is_true_class = output == y;
  return {is_true_class ? log(softmax_terms[1]) + softmax_terms[0] - raw_prediction : 0,
          probability - is_true_class, probability * (1 - probability)};
}

DEVICE void update_max(unsigned* maximum, unsigned own) {
  for (int flip = WARP_SIZE / 2; flip; flip /= 2)
    own = max(own, __shfl_xor_sync(FULL_MASK, own, flip));
  if (!LANE && own > *(volatile unsigned*)maximum) atomicMax(maximum, own);
}

struct LossSettings {
  int64 loss;  // a `Loss`
  double quantile;
  // The training rows come first, and then those for validation.
  int64 n_outputs, n_rows, n_training_rows;
};

extern "C" __global__ void compute_gradients(
    const LossSettings settings, const double* __restrict__ raw_predictions,
    const double* __restrict__ y, const double* __restrict__ weights, double* softmax_terms,
    GradientPair* gradient_pairs, unsigned* max_magnitudes, double* loss_partials) {
  const int64 loss = settings.loss, n_outputs = settings.n_outputs, n_rows = settings.n_rows;
  const int64 n_training_rows = settings.n_training_rows;
  double training_loss = 0, validation_loss = 0;
  for (int64 output = 0; output < n_outputs; ++output) {
    unsigned max_gradient = 0, max_hessian = 0;
    for (int64 row = GLOBAL_THREAD; row < n_rows; row += gridDim.x * BLOCK_THREADS) {
      const double weight = weights ? weights[row] : 1;
      const LossTerms terms =
          loss == MULTINOMIAL ? multinomial_terms(
                                    raw_predictions + row, n_rows, n_outputs, output, y[row],
                                    softmax_terms + 2 * row)
                              : loss_terms(loss, settings.quantile, y[row], raw_predictions[row]);
      if (row >= n_training_rows) {
        validation_loss += weight * terms.loss;
        continue;
      }
      training_loss += weight * terms.loss;
      const GradientPair pair = {(float)(weight * terms.gradient), (float)(weight * terms.hessian)};
      gradient_pairs[output * n_training_rows + row] = pair;
      max_gradient = max(max_gradient, __float_as_uint(pair.gradient) & ~0u >> 1);
      max_hessian = max(max_hessian, __float_as_uint(pair.hessian) & ~0u >> 1);
    }
    update_max(max_magnitudes + 2 * output + GRADIENTS, max_gradient);
    update_max(max_magnitudes + 2 * output + HESSIANS, max_hessian);
  }
  if (!loss_partials) return;
  block_scan(training_loss, training_loss);
  block_scan(validation_loss, validation_loss);
  if (!threadIdx.x) {
    loss_partials[2 * blockIdx.x] = training_loss;
    loss_partials[2 * blockIdx.x + 1] = validation_loss;
  }
}
