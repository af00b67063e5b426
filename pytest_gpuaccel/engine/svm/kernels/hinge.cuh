// A linear SVM's loss for one sample; see hinge_loss.py. The score should lie in [low, high], and
// its excess is how far outside that it lies:
//
//   VARIANT 0: cost * |excess(score)|        VARIANT 1: cost * excess(score)^2
//
// The augmented Lagrangian smooths the hinge over a width `smoothing`, around the sample's
// multiplier. The derivative of the smoothed loss is cost * slope, where
//
//   slope = excess(score + smoothing * multiplier) * curvature
//
// and for VARIANT 0 the slope is then clipped to [-1, 1].
#pragma once
#include "device/prelude.cuh"

constexpr bool IS_SQUARED = VARIANT;

// The sizes that both kernels need.
struct HingeBatch {
  int64 n_problems, n_samples;
  // Half the width of a regression's interval. It is negative where the targets are classes.
  double epsilon;
};

struct ProblemSettings {
  // The positive class, the cost of a sample of that class, and the cost of any other.
  double label, positive_cost, negative_cost;
  double smoothing;
  // If it is positive, the multipliers are first updated with this width.
  double previous_smoothing;
};

// The second derivative outside the interval, for a cost of 1.
DEVICE double curvature_of(double smoothing) {
  return 1 / (IS_SQUARED ? smoothing + 0.5 : smoothing);
}

struct SampleLoss {
  double low, high, cost;

  DEVICE SampleLoss(const ProblemSettings& settings, double target, double weight, double epsilon) {
    const bool is_positive = target == settings.label;
    low = epsilon >= 0 ? target - epsilon : is_positive ? 1 : -INF;
    high = epsilon >= 0 ? target + epsilon : is_positive ? INF : -1;
    cost = weight * (is_positive ? settings.positive_cost : settings.negative_cost);
  }

  DEVICE double excess(double score) const { return score - fmin(fmax(score, low), high); }

  // The slope at a score that its multiplier has already shifted.
  DEVICE double slope(double shifted, double curvature) const {
    const double slope = excess(shifted) * curvature;
    return IS_SQUARED ? slope : fmin(fmax(slope, -1.0), 1.0);
  }
};
