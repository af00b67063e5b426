// A linear SVM's loss for one row: its cost times how far its score lies outside an interval, or
// the square of that. A plain distance is rounded off over `width`, around the row's multiplier.
// See `Goals` and `MarginLoss` in margin_loss.py.
struct Settings {
  double label, own_cost, other_cost;
  // Zero for a squared loss. With `last_width`, the multipliers are first renewed.
  double width, last_width;
};

struct Goal {
  double low, high, cost;

  // A negative `epsilon` means that the target is a class.
  DEVICE Goal(const Settings& settings, double target, double weight, double epsilon) {
    const bool is_own = target == settings.label;
    low = epsilon >= 0 ? target - epsilon : is_own ? 1 : -INFINITE;
    high = epsilon >= 0 ? target + epsilon : is_own ? INFINITE : -1;
    cost = weight * (is_own ? settings.own_cost : settings.other_cost);
  }

  DEVICE double excess(double score) const { return score - fmin(fmax(score, low), high); }

  // The loss's slope, for a cost of 1. `sharpness` is 1 / width.
  DEVICE double slope(double score, double multiplier, double width, double sharpness) const {
    if (width == 0) return 2 * excess(score);
    return fmin(fmax(excess(score + width * multiplier) * sharpness, -1.0), 1.0);
  }
};
