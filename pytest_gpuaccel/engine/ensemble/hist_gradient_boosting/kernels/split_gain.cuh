// Finds a node's best split on one feature, with a warp. Each lane takes consecutive bins.
//
// With G and H the sums of a node's gradients and hessians, as in scikit-learn's splitting.pyx:
//   value = clip(-G / (H + l2_regularization + 1e-15), lower, upper)
//   loss  = G * value
//   gain  = loss(node) - loss(left) - loss(right)
// `lower` and `upper` come from monotonic constraints. A leaf adds learning_rate * value.
// Gains are rounded step by step as scikit-learn's are, since the last bit decides near ties.
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "records.cuh"

constexpr int BINS_PER_LANE = BINS / WARP_SIZE;
// A category with fewer rows' worth of hessian is left out of the order, and so goes right.
constexpr double MIN_CAT_SUPPORT = 10;

struct BinSums {
  int64 gradient, hessian, n_rows;

  DEVICE BinSums operator+(BinSums other) const {
    return {gradient + other.gradient, hessian + other.hessian, n_rows + other.n_rows};
  }
  DEVICE BinSums operator-(BinSums other) const {
    return {gradient - other.gradient, hessian - other.hessian, n_rows - other.n_rows};
  }
};

DEVICE BinSums sums_of(const int64* histogram, int bin) {
  return {histogram[GRADIENTS * BINS + bin], histogram[HESSIANS * BINS + bin],
          histogram[COUNTS * BINS + bin]};
}

DEVICE BinSums warp_scan_sums(BinSums own) {
  return {warp_scan(own.gradient), warp_scan(own.hessian), warp_scan(own.n_rows)};
}

DEVICE BinSums from_last_lane(BinSums own) {
  return {__shfl_sync(FULL_MASK, own.gradient, WARP_SIZE - 1),
          __shfl_sync(FULL_MASK, own.hessian, WARP_SIZE - 1),
          __shfl_sync(FULL_MASK, own.n_rows, WARP_SIZE - 1)};
}

// Of equal gains, the one that scikit-learn's scan reaches first is the better.
struct SplitCandidate {
  double gain;
  int scan_order;

  DEVICE bool is_better_than(SplitCandidate other) const {
    return gain > other.gain || (gain == other.gain && scan_order < other.scan_order);
  }
};

DEVICE SplitCandidate best_in_warp(SplitCandidate own) {
  for (int flip = WARP_SIZE / 2; flip; flip /= 2) {
    const SplitCandidate other = {__shfl_xor_sync(FULL_MASK, own.gain, flip),
                                  __shfl_xor_sync(FULL_MASK, own.scan_order, flip)};
    if (other.is_better_than(own)) own = other;
  }
  return own;
}

struct GainEvaluator {
  double gradient_unit, hessian_unit, l2_regularization, value, lower, upper;
  int min_samples_leaf, monotonic_cst;
  BinSums total;

  DEVICE double value_of(BinSums part) const {
    const double best = -(part.gradient * gradient_unit) /
                        (part.hessian * hessian_unit + l2_regularization + 1e-15);
    return best < lower ? lower : best > upper ? upper : best;
  }

  DEVICE double loss_of(BinSums part, double at) const {
    return __dmul_rn(part.gradient * gradient_unit, at);
  }

  // Returns -1 for a split that is not allowed or gains nothing.
  DEVICE double gain_of(BinSums left) const {
    const BinSums right = total - left;
    if (min(left.n_rows, right.n_rows) < min_samples_leaf) return -1;
    if (min(left.hessian, right.hessian) * hessian_unit < MIN_HESSIAN_TO_SPLIT) return -1;
    const double left_value = value_of(left), right_value = value_of(right);
    if (monotonic_cst * (right_value - left_value) < 0) return -1;
    const double gain =
        loss_of(total, value) - loss_of(left, left_value) - loss_of(right, right_value);
    return gain > 0 ? gain : -1;
  }
};

struct CategoryOrder {
  double keys[BINS];
  unsigned char bins[BINS];
};

// Sorts the categories that have enough support by G / (H + MIN_CAT_SUPPORT). Returns their number.
DEVICE int sort_categories(
    const int64* histogram, int bins, const GainEvaluator& evaluator, CategoryOrder& sorted) {
  const double rows_per_hessian =
      evaluator.total.n_rows / (evaluator.total.hessian * evaluator.hessian_unit);
  for (int bin = LANE; bin < bins; bin += WARP_SIZE) {
    const BinSums own = sums_of(histogram, bin);
    const double hessian = own.hessian * evaluator.hessian_unit;
    const double key = own.gradient * evaluator.gradient_unit / (hessian + MIN_CAT_SUPPORT);
    sorted.keys[bin] = hessian * rows_per_hessian >= MIN_CAT_SUPPORT && key < INF ? key : INF;
  }
  __syncwarp();
  int n_sorted = 0;
  for (int bin = LANE; bin < bins; bin += WARP_SIZE) {
    const double key = sorted.keys[bin];
    if (key == INF) continue;
    int position = 0;  // of equal keys the later bin comes first, as in scikit-learn on glibc
    for (int other = 0; other < bins; ++other)
      position += sorted.keys[other] < key || (sorted.keys[other] == key && other > bin);
    sorted.bins[position] = bin;
    ++n_sorted;
  }
  __syncwarp();
  return warp_sum(n_sorted);
}

// Each position in the order of the bins is tried in two ways. Going forward, the bins up to it go
// left. Going backward, the missing values go left with them; or, of categories, those after it do.
// VARIANT is 1 from scikit-learn 1.10, which tries a numerical feature's bins in ascending order
// both ways.
DEVICE void search_feature(
    const TreeState& tree, const Node& node, const int64* histogram, int feature, FeatureInfo info,
    CategoryOrder& sorted, SplitInfo& split) {
  GainEvaluator evaluator = {1 / tree.scales[GRADIENTS],
                             1 / tree.scales[HESSIANS],
                             tree.l2_regularization,
                             node.value,
                             node.lower,
                             node.upper,
                             tree.min_samples_leaf,
                             info.monotonic_cst,
                             {}};
  const bool is_categorical = info.is_categorical;
  const bool backward_ascends = VARIANT && !is_categorical;
  const BinSums missing = sums_of(histogram, tree.missing_bin);
  int n_positions = info.n_bins, forward_end = n_positions - 1 + info.has_missing;
  int backward_begin = info.has_missing ? 0 : BINS;
  if (is_categorical) {
    BinSums own = {};
    for (int bin = LANE; bin < BINS; bin += WARP_SIZE) own = own + sums_of(histogram, bin);
    evaluator.total = from_last_lane(warp_scan_sums(own));
    n_positions = sort_categories(
        histogram, info.has_missing ? tree.missing_bin + 1 : n_positions, evaluator, sorted);
    forward_end = n_positions > 1 ? (n_positions + 1) / 2 : 0;
    backward_begin = n_positions / 2;
  }

  BinSums prefixes[BINS_PER_LANE], own = {};
#pragma unroll
  for (int i = 0; i < BINS_PER_LANE; ++i) {
    const int position = LANE * BINS_PER_LANE + i;
    if (position < n_positions) {
      own = own + sums_of(histogram, is_categorical ? sorted.bins[position] : position);
    }
    prefixes[i] = own;
  }
  const BinSums through = warp_scan_sums(own), before = through - own,
                all_positions = from_last_lane(through);
  if (!is_categorical) evaluator.total = all_positions + missing;

  SplitCandidate best = {-1, 2 * BINS + LANE};
  BinSums left = {};
#pragma unroll
  for (int i = 0; i < BINS_PER_LANE; ++i) {
    const int position = LANE * BINS_PER_LANE + i;
    const BinSums forward = before + prefixes[i];
    const BinSums backward = is_categorical ? all_positions - forward : forward + missing;
    if (position < forward_end) {
      const SplitCandidate other = {evaluator.gain_of(forward), position};
      if (other.is_better_than(best)) {
        best = other;
        left = forward;
      }
    }
    if (position >= backward_begin && position < n_positions - 1) {
      const SplitCandidate other = {evaluator.gain_of(backward),
                                    BINS + (backward_ascends ? position : BINS - 1 - position)};
      if (other.is_better_than(best)) {
        best = other;
        left = backward;
      }
    }
  }
  if (best_in_warp(best).scan_order != best.scan_order) return;
  split.gain = best.gain;
  if (best.gain < 0) return;

  const bool is_backward = best.scan_order >= BINS;
  const int position = !is_backward       ? best.scan_order
                       : backward_ascends ? best.scan_order - BINS
                                          : 2 * BINS - 1 - best.scan_order;
  split.values[0] = evaluator.value_of(left);
  split.values[1] = evaluator.value_of(evaluator.total - left);
  split.feature = feature;
  split.n_left_rows = left.n_rows;
  split.bin = is_categorical ? 0 : position;
  split.is_categorical = is_categorical;
  bool missing_go_to_left = is_backward;
  if (is_categorical) {
    unsigned categories[BINS / 32] = {};
    for (int i = is_backward ? position + 1 : 0; i < (is_backward ? n_positions : position + 1);
         ++i)
      categories[sorted.bins[i] / 32] |= 1u << sorted.bins[i] % 32;
    for (int i = 0; i < BINS / 32; ++i) split.categories[i] = categories[i];
    missing_go_to_left = has_bit(categories, tree.missing_bin);
  }
  split.missing_go_to_left = info.has_missing ? missing_go_to_left : 2 * left.n_rows > node.n_rows;
}
