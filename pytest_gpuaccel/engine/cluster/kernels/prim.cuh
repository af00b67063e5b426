// Prim's algorithm, for HDBSCAN's minimum spanning tree. An edge's weight is the mutual
// reachability distance
//
//   w(a, b) = max(core(a), core(b), d(a, b) / alpha)
//
// Each step lowers key(b) to w(a, b) for the point a that was added last, and then adds the point
// with the least key. Ties fall as in scikit-learn: the lowest index is added next, by the oldest
// of its lightest edges.
#pragma once
#include "device/prelude.cuh"

struct PrimState {
  // [n_points] The weight of a point's lightest edge to the tree: at first infinity, and NaN once
  // the point is in the tree.
  double* keys;
  // [n_points] That edge's other end.
  int* sources;
  // [n_points] The points in the order that they are added. The caller sets the first.
  int* order;
  // [n_points - 1] The weight of the edge that each step adds.
  double* weights;
};

// The least key seen so far, and the first point that has it.
struct ArgMin {
  double key;
  int point;

  DEVICE void update(double other_key, int other_point) {
    if (other_key < key || (other_key == key && other_point < point)) {
      key = other_key;
      point = other_point;
    }
  }

  // Leaves every lane with the warp's minimum.
  DEVICE void reduce_warp() {
    for (int lane_mask = WARP_SIZE / 2; lane_mask; lane_mask /= 2) {
      const double other_key = __shfl_xor_sync(FULL_MASK, key, lane_mask);
      update(other_key, __shfl_xor_sync(FULL_MASK, point, lane_mask));
    }
  }
};
