// The structs that the kernels of one boosted tree share. layout.py has the same as NumPy dtypes.
#pragma once
#include "device/prelude.cuh"

constexpr int BINS = 256;
// A row of bins is padded to whole groups, each of which is one 64-bit read.
constexpr int FEATURES_PER_GROUP = 8;
// A histogram is [n_features][N_SUMS][BINS], in fixed point: its sums are exact, in any order.
enum { GRADIENTS, HESSIANS, COUNTS, N_SUMS };
// Histogram slots 0 and 1 take new sums, and 2 and 3 serve nodes that get no slot of their own.
constexpr int FIRST_TEMPORARY_SLOT = 2, FIRST_KEPT_SLOT = 4;
constexpr double MIN_HESSIAN_TO_SPLIT = 1e-3;

struct alignas(8) GradientPair {
  float gradient, hessian;
};

struct FeatureInfo {
  // `n_bins` leaves out the bin of missing values. `monotonic_cst` is -1, 0 or 1.
  int n_bins, has_missing, is_categorical, monotonic_cst;
};

struct SplitInfo {
  double gain, values[2];
  int feature, n_left_rows;
  short bin, missing_go_to_left, is_categorical, unused;
  unsigned categories[BINS / 32];
};

struct Node {
  double value, lower, upper;
  // Its rows are order[depth % 2][start...]. Its children are `left` and the next; 0 in a leaf.
  int start, n_rows, depth, parent, left, slot;
  // Whether a split is looked for; and whether its histogram is built from its rows, rather than by
  // histogram subtraction (its parent's less its sibling's).
  int is_searched, is_built_from_rows;
  SplitInfo split;
};

struct TreeState {
  double l2_regularization;
  int n_rows, n_features, n_groups, missing_bin, min_samples_leaf, max_depth, max_leaf_nodes,
      n_slots;
  // A fixed-point value is two limbs of this many bits: see build_histograms.cu.
  int limb_bits, has_unit_hessians;
  // The factors that turn a gradient and a hessian into fixed point.
  double scales[2];
  // A step works on the newest nodes: the root, or two siblings.
  int size, is_growing, n_steps, heap_size, n_used_slots, n_finished_blocks, n_partitioned[2];

  DEVICE int newest() const { return max(size - 2, 0); }
  DEVICE int64 histogram_at(int slot, int feature) const {
    return (slot * (int64)n_features + feature) * N_SUMS * BINS;
  }
};

DEVICE bool has_bit(const unsigned* bits, int bit) { return bits[bit / 32] >> bit % 32 & 1; }

DEVICE bool goes_left(const SplitInfo& split, int bin, int missing_bin) {
  if (bin == missing_bin) return split.missing_go_to_left;
  return split.is_categorical ? has_bit(split.categories, bin) : bin <= split.bin;
}
