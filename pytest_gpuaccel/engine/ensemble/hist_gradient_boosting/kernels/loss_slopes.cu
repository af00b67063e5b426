// From scores[output][row], makes the training rows' slopes[output][row], and raises
// peaks[output] to the bits of the largest gradient and hessian. With `losses`, also writes
// each block's weighted loss on the training rows, and on those after them.
// A thread strides over the rows, once for each output.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "records.cuh"

// In the order of losses.py.
enum Loss { SQUARED, ABSOLUTE, PINBALL, POISSON, GAMMA, BINOMIAL, MULTINOMIAL };

struct Terms {
  double loss, gradient, hessian;
};

DEVICE Terms terms_of(int64 loss, double quantile, double y, double score) {
  const double error = score - y;
  if (loss == SQUARED) return {error * error / 2, error, 1};
  if (loss == ABSOLUTE) return {fabs(error), error > 0 ? 1.0 : -1.0, 1};
  if (loss == PINBALL) {
    const double slope = error > 0 ? 1 - quantile : -quantile;
    return {slope * error, slope, 1};
  }
  if (loss == POISSON) {
    const double mean = exp(score);
    return {mean - y * score, mean - y, mean};
  }
  if (loss == GAMMA) {
    const double ratio = __dmul_rn(y, exp(-score));
    return {score + ratio, 1 - ratio, ratio};
  }
  const double odds = exp(-fabs(score)), whole = 1 + odds;  // of the less likely class
  const bool is_right = (score > 0) == (y > 0);
  const double miss = (is_right ? odds : 1) / whole;
  return {log1p(odds) + (is_right ? 0 : fabs(score)), y > 0 ? -miss : miss, odds / (whole * whole)};
}

// The first output's pass leaves each row's top score and its sum of exponentials in `norms`.
DEVICE Terms class_terms(
    const double* scores, int64 stride, int64 classes, int64 output, int64 y, double* norms) {
  if (!output) {
    double top = scores[0], sum = 0;
    for (int64 each = 1; each < classes; ++each) top = fmax(top, scores[each * stride]);
    for (int64 each = 0; each < classes; ++each) sum += exp(scores[each * stride] - top);
    norms[0] = top, norms[1] = sum;
  }
  const double score = scores[output * stride], chance = exp(score - norms[0]) / norms[1];
  const bool is_own = output == y;
  return {is_own ? log(norms[1]) + norms[0] - score : 0, chance - is_own, chance * (1 - chance)};
}

DEVICE void raise_peak(unsigned* peak, unsigned own) {
  for (int flip = WARP_SIZE / 2; flip; flip /= 2)
    own = max(own, __shfl_xor_sync(FULL_MASK, own, flip));
  if (!LANE && own > *(volatile unsigned*)peak) atomicMax(peak, own);
}

extern "C" __global__ void loss_slopes(
    const double* __restrict__ scores, int64 outputs, int64 rows, int64 training_rows,
    const double* __restrict__ y, const double* __restrict__ weights, int64 loss, double quantile,
    double* norms, Slope* slopes, unsigned* peaks, double* losses) {
  double training_loss = 0, validation_loss = 0;
  for (int64 output = 0; output < outputs; ++output) {
    unsigned gradient_peak = 0, hessian_peak = 0;
    for (int64 row = GLOBAL_THREAD; row < rows; row += gridDim.x * BLOCK_THREADS) {
      const double weight = weights ? weights[row] : 1;
      const Terms terms =
          loss == MULTINOMIAL
              ? class_terms(scores + row, rows, outputs, output, y[row], norms + 2 * row)
              : terms_of(loss, quantile, y[row], scores[row]);
      if (row >= training_rows) {
        validation_loss += weight * terms.loss;
        continue;
      }
      training_loss += weight * terms.loss;
      const Slope slope = {(float)(weight * terms.gradient), (float)(weight * terms.hessian)};
      slopes[output * training_rows + row] = slope;
      gradient_peak = max(gradient_peak, __float_as_uint(slope.gradient) & ~0u >> 1);
      hessian_peak = max(hessian_peak, __float_as_uint(slope.hessian) & ~0u >> 1);
    }
    raise_peak(peaks + 2 * output + GRADIENTS, gradient_peak);
    raise_peak(peaks + 2 * output + HESSIANS, hessian_peak);
  }
  if (!losses) return;
  block_scan(training_loss, training_loss), block_scan(validation_loss, validation_loss);
  if (!threadIdx.x)
    losses[2 * blockIdx.x] = training_loss, losses[2 * blockIdx.x + 1] = validation_loss;
}
