// A node's best split on one feature, found by a warp. Each lane takes a run of bins.
// Gains are rounded step by step as scikit-learn's are, since near ties turn on the last bit.
#pragma once
#include "device/prelude.cuh"

constexpr int RUN = BINS / WARP_SIZE;
// A category with fewer rows' worth of hessian is left out of the order, and so goes right.
constexpr double CATEGORY_SUPPORT = 10;

struct Sums {
  int64 gradient, hessian, rows;

  DEVICE Sums operator+(Sums other) const {
    return {gradient + other.gradient, hessian + other.hessian, rows + other.rows};
  }
  DEVICE Sums operator-(Sums other) const {
    return {gradient - other.gradient, hessian - other.hessian, rows - other.rows};
  }
};

DEVICE Sums sums_of(const int64* histogram, int bin) {
  return {histogram[GRADIENTS * BINS + bin], histogram[HESSIANS * BINS + bin],
          histogram[ROWS * BINS + bin]};
}

DEVICE Sums scanned(Sums own) {
  return {warp_scan(own.gradient), warp_scan(own.hessian), warp_scan(own.rows)};
}

DEVICE Sums from_last_lane(Sums own) {
  return {__shfl_sync(FULL_MASK, own.gradient, WARP_SIZE - 1),
          __shfl_sync(FULL_MASK, own.hessian, WARP_SIZE - 1),
          __shfl_sync(FULL_MASK, own.rows, WARP_SIZE - 1)};
}

// Of equal gains, the one that scikit-learn would meet in an earlier turn is the better.
struct Bid {
  double gain;
  int turn;

  DEVICE bool beats(Bid other) const {
    return gain > other.gain || (gain == other.gain && turn < other.turn);
  }
};

DEVICE Bid best_in_warp(Bid own) {
  for (int flip = WARP_SIZE / 2; flip; flip /= 2) {
    const Bid other = {__shfl_xor_sync(FULL_MASK, own.gain, flip),
                       __shfl_xor_sync(FULL_MASK, own.turn, flip)};
    if (other.beats(own)) own = other;
  }
  return own;
}

struct Appraiser {
  double gradient_unit, hessian_unit, l2, value, lower, upper;
  int min_leaf, direction;
  Sums total;

  DEVICE double value_of(Sums part) const {
    const double best =
        -(part.gradient * gradient_unit) / (part.hessian * hessian_unit + l2 + 1e-15);
    return best < lower ? lower : best > upper ? upper : best;
  }

  DEVICE double loss_of(Sums part, double at) const {
    return __dmul_rn(part.gradient * gradient_unit, at);
  }

  // Or -1, for a split that is not allowed or gains nothing.
  DEVICE double gain_of(Sums left) const {
    const Sums right = total - left;
    if (min(left.rows, right.rows) < min_leaf) return -1;
    if (min(left.hessian, right.hessian) * hessian_unit < MIN_HESSIAN) return -1;
    const double left_value = value_of(left), right_value = value_of(right);
    if (direction * (right_value - left_value) < 0) return -1;
    const double gain =
        loss_of(total, value) - loss_of(left, left_value) - loss_of(right, right_value);
    return gain > 0 ? gain : -1;
  }
};

struct Ranking {
  double keys[BINS];
  unsigned char bins[BINS];
};

// Puts the categories that have support in order, and says how many they are.
DEVICE int rank_categories(
    const int64* histogram, int bins, const Appraiser& appraiser, Ranking& ranking) {
  const double rows_per_hessian =
      appraiser.total.rows / (appraiser.total.hessian * appraiser.hessian_unit);
  for (int bin = LANE; bin < bins; bin += WARP_SIZE) {
    const Sums own = sums_of(histogram, bin);
    const double hessian = own.hessian * appraiser.hessian_unit;
    const double key = own.gradient * appraiser.gradient_unit / (hessian + CATEGORY_SUPPORT);
    ranking.keys[bin] = hessian * rows_per_hessian >= CATEGORY_SUPPORT && key < INF ? key : INF;
  }
  __syncwarp();
  int ranked = 0;
  for (int bin = LANE; bin < bins; bin += WARP_SIZE) {
    const double key = ranking.keys[bin];
    if (key == INF) continue;
    int place = 0;  // of equal keys the later bin comes first, as in scikit-learn on glibc
    for (int other = 0; other < bins; ++other)
      place += ranking.keys[other] < key || (ranking.keys[other] == key && other > bin);
    ranking.bins[place] = bin, ++ranked;
  }
  __syncwarp();
  return warp_sum(ranked);
}

// Each place in the order of the bins is tried in two ways. Going forward, the bins up to it go
// left. Going back, the missing values go left with them; or, of categories, those after it do.
// VARIANT is 1 from scikit-learn 1.10, which tries a number's bins in ascending order both ways.
DEVICE void search_feature(
    const Tree& tree, const Node& node, const int64* histogram, int feature, Column column,
    Ranking& ranking, Split& found) {
  Appraiser appraiser = {1 / tree.scales[GRADIENTS],
                         1 / tree.scales[HESSIANS],
                         tree.l2,
                         node.value,
                         node.lower,
                         node.upper,
                         tree.min_leaf,
                         column.direction,
                         {}};
  const bool is_categorical = column.is_categorical;
  const bool back_ascends = VARIANT && !is_categorical;
  const Sums missing = sums_of(histogram, tree.missing_bin);
  int places = column.bins, forward_end = places - 1 + column.has_missing;
  int back_begin = column.has_missing ? 0 : BINS;
  if (is_categorical) {
    Sums own = {};
    for (int bin = LANE; bin < BINS; bin += WARP_SIZE) own = own + sums_of(histogram, bin);
    appraiser.total = from_last_lane(scanned(own));
    places = rank_categories(
        histogram, column.has_missing ? tree.missing_bin + 1 : places, appraiser, ranking);
    forward_end = places > 1 ? (places + 1) / 2 : 0, back_begin = places / 2;
  }

  Sums run[RUN], own = {};
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const int place = LANE * RUN + i;
    if (place < places)
      own = own + sums_of(histogram, is_categorical ? ranking.bins[place] : place);
    run[i] = own;
  }
  const Sums so_far = scanned(own), before = so_far - own, all_placed = from_last_lane(so_far);
  if (!is_categorical) appraiser.total = all_placed + missing;

  Bid bid = {-1, 2 * BINS + LANE};
  Sums left = {};
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const int place = LANE * RUN + i;
    const Sums forward = before + run[i],
               back = is_categorical ? all_placed - forward : forward + missing;
    if (place < forward_end) {
      const Bid other = {appraiser.gain_of(forward), place};
      if (other.beats(bid)) bid = other, left = forward;
    }
    if (place >= back_begin && place < places - 1) {
      const Bid other = {appraiser.gain_of(back), BINS + (back_ascends ? place : BINS - 1 - place)};
      if (other.beats(bid)) bid = other, left = back;
    }
  }
  if (best_in_warp(bid).turn != bid.turn) return;
  found.gain = bid.gain;
  if (bid.gain < 0) return;

  const bool is_back = bid.turn >= BINS;
  const int place = !is_back ? bid.turn : back_ascends ? bid.turn - BINS : 2 * BINS - 1 - bid.turn;
  found.values[0] = appraiser.value_of(left),
  found.values[1] = appraiser.value_of(appraiser.total - left);
  found.feature = feature, found.left_rows = left.rows;
  found.bin = is_categorical ? 0 : place, found.is_categorical = is_categorical;
  bool missing_left = is_back;
  if (is_categorical) {
    unsigned categories[BINS / 32] = {};
    for (int i = is_back ? place + 1 : 0; i < (is_back ? places : place + 1); ++i)
      categories[ranking.bins[i] / 32] |= 1u << ranking.bins[i] % 32;
    for (int i = 0; i < BINS / 32; ++i) found.categories[i] = categories[i];
    missing_left = has_bit(categories, tree.missing_bin);
  }
  found.missing_left = column.has_missing ? missing_left : 2 * left.rows > node.rows;
}
