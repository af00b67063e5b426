// Starts a tree: makes its root, and sets its fixed point by the largest gradient and hessian.
// Those `peaks` are bits of floats, and are cleared for the next iteration. One thread does it all.
#include "device/prelude.cuh"
#include "records.cuh"

extern "C" __global__ void plant_root(Tree* tree, Node* nodes, unsigned* peaks) {
  if (GLOBAL_THREAD) return;
  bool is_finite = true;
  for (int sum = GRADIENTS; sum <= HESSIANS; ++sum) {
    const int exponent = peaks[sum] >> 23;  // the peak is under 2 ** (exponent - 126)
    is_finite &= exponent < 255;
    tree->scales[sum] = ldexp(1.0, 2 * tree->limb_bits - 1 - (exponent - 126));
    peaks[sum] = 0;
  }
  if (tree->has_unit_hessians) tree->scales[HESSIANS] = 1;

  Node root = {};
  root.lower = -INF, root.upper = INF;
  root.rows = tree->rows;
  root.slot = FIRST_KEPT;
  // After an overflow every gain would be NaN, which is no split.
  root.is_searched = root.is_summed = is_finite && root.rows / 2 >= tree->min_leaf;
  root.split.gain = -1;
  nodes[0] = root;
  tree->size = 1, tree->is_growing = root.is_searched, tree->used_slots = FIRST_KEPT + 1;
  tree->steps = tree->waiting = 0;
}
