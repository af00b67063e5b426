// A linear SVM's loss for one row: its cost times how far its score lies outside an interval, or
// the square of that. The loss is rounded off over `width`, around the row's multiplier.
// See `Goals` and `MarginLoss` in margin_loss.py.
#pragma once
#include "device/prelude.cuh"

constexpr bool IS_SQUARED = VARIANT;

struct Settings {
  double label, own_cost, other_cost;
  // With a `last_width`, the multipliers are first renewed.
  double width, last_width;
};

// The slope, for a cost of 1, at each unit of excess.
DEVICE double stiffness_of(double width) { return 1 / (IS_SQUARED ? width + 0.5 : width); }

struct Goal {
  double low, high, cost;

  // A negative `epsilon` means that the target is a class.
  DEVICE Goal(const Settings& settings, double target, double weight, double epsilon) {
    const bool is_own = target == settings.label;
    low = epsilon >= 0 ? target - epsilon : is_own ? 1 : -INF;
    high = epsilon >= 0 ? target + epsilon : is_own ? INF : -1;
    cost = weight * (is_own ? settings.own_cost : settings.other_cost);
  }

  DEVICE double excess(double score) const { return score - fmin(fmax(score, low), high); }

  // Of a score that its multiplier has shifted.
  DEVICE double slope(double shifted, double stiffness) const {
    const double slope = excess(shifted) * stiffness;
    return IS_SQUARED ? slope : fmin(fmax(slope, -1.0), 1.0);
  }
};
