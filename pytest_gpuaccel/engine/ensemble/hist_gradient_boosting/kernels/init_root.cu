// Starts a tree: makes its root, and chooses fixed-point scales that fit the largest gradient and
// hessian. One thread does it all.
//
// tree            in/out  [1]: its parameters are read, and its progress is reset
// nodes           out     nodes[0] is written
// max_magnitudes  in/out  [2]: bits of floats, from compute_gradients.cu; cleared for its next run
#include "device/prelude.cuh"
#include "records.cuh"

extern "C" __global__ void init_root(TreeState* tree, Node* nodes, unsigned* max_magnitudes) {
  if (GLOBAL_THREAD) return;
  bool is_finite = true;
  for (int sum = GRADIENTS; sum <= HESSIANS; ++sum) {
    const int exponent = max_magnitudes[sum] >> 23;  // the value is under 2 ** (exponent - 126)
    is_finite &= exponent < 255;
    tree->scales[sum] = ldexp(1.0, 2 * tree->limb_bits - 1 - (exponent - 126));
    max_magnitudes[sum] = 0;
  }
  if (tree->has_unit_hessians) tree->scales[HESSIANS] = 1;

  Node root = {};
  root.lower = -INF;
  root.upper = INF;
  root.n_rows = tree->n_rows;
  root.slot = FIRST_KEPT_SLOT;
  // After an overflow every gain would be NaN, which is no split.
  root.is_searched = root.is_built_from_rows =
      is_finite && root.n_rows / 2 >= tree->min_samples_leaf;
  root.split.gain = -1;
  nodes[0] = root;
  tree->size = 1;
  tree->is_growing = root.is_searched;
  tree->n_used_slots = FIRST_KEPT_SLOT + 1;
  tree->n_steps = tree->heap_size = 0;
}
