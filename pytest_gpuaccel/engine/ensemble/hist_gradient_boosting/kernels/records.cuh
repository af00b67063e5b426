// What the kernels that grow a tree share. layout.py has the same records.
#pragma once
#include "device/prelude.cuh"

constexpr int BINS = 256;
// A row of bins is padded to whole groups, each of which is one 64-bit read.
constexpr int GROUP = 8;
// A histogram is [feature][SUMS][BINS], in fixed point: its sums are exact, in any order.
enum { GRADIENTS, HESSIANS, ROWS, SUMS };
// Of the slots for histograms, two take new sums, and two serve the nodes that cannot keep one.
constexpr int FIRST_SPARE = 2, FIRST_KEPT = 4;
constexpr double MIN_HESSIAN = 1e-3;

struct alignas(8) Slope {
  float gradient, hessian;
};

struct Column {
  // `bins` leaves out that of the missing values. `direction` is the monotonic constraint.
  int bins, has_missing, is_categorical, direction;
};

struct Split {
  double gain, values[2];
  int feature, left_rows;
  short bin, missing_left, is_categorical, unused;
  unsigned categories[BINS / 32];
};

struct Node {
  double value, lower, upper;
  // Its rows are order[depth % 2][start...]. Its children are `left` and the next; 0 in a leaf.
  int start, rows, depth, parent, left, slot;
  // Whether a split is looked for; and whether its histogram comes from its rows, or is what its
  // sibling leaves of their parent's.
  int is_searched, is_summed;
  Split split;
};

struct Tree {
  double l2;
  int rows, features, groups, missing_bin, min_leaf, max_depth, max_leaves, slots;
  int limb_bits, has_unit_hessians;
  // What a gradient and a hessian are multiplied by to make whole numbers.
  double scales[2];
  // A step works on the newest nodes: the root, or two siblings.
  int size, is_growing, steps, waiting, used_slots, finished_blocks, placed[2];

  DEVICE int newest() const { return max(size - 2, 0); }
  DEVICE int64 histogram_at(int slot, int feature) const {
    return (slot * (int64)features + feature) * SUMS * BINS;
  }
};

DEVICE bool has_bit(const unsigned* bits, int bit) { return bits[bit / 32] >> bit % 32 & 1; }

DEVICE bool goes_left(const Split& split, int bin, int missing_bin) {
  if (bin == missing_bin) return split.missing_left;
  return split.is_categorical ? has_bit(split.categories, bin) : bin <= split.bin;
}
