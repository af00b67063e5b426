// The distances between clusters under Ward's, complete and average linkage. VARIANT is the
// linkage. When x and y merge, the Lance-Williams formula gives their union's distance to any other
// cluster i:
//
//   WARD      sqrt(((n_i + n_x) d_xi^2 + (n_i + n_y) d_yi^2 - n_i d_xy^2) / (n_x + n_y + n_i))
//   COMPLETE  max(d_xi, d_yi)
//   AVERAGE   (n_x d_xi + n_y d_yi) / (n_x + n_y)
#pragma once
#include "device/prelude.cuh"

enum Linkage { WARD, COMPLETE, AVERAGE };
constexpr Linkage LINKAGE = Linkage(VARIANT);

// Distances that differ by this share could be in the other order after other rounding.
constexpr double TIE = 1e-13;

struct Merge {
  double n_x, n_y, d_xy;

  // Unfused, and in SciPy's order of operations, so that ties fall alike.
  DEVICE double distance_to(double d_xi, double d_yi, double n_i) const {
    if (LINKAGE == COMPLETE) return fmax(d_xi, d_yi);
    if (LINKAGE == AVERAGE) return (__dmul_rn(n_x, d_xi) + __dmul_rn(n_y, d_yi)) / (n_x + n_y);
    const double share = 1 / (n_x + n_y + n_i);
    const auto term = [share](double n, double d) { return __dmul_rn(n * share * d, d); };
    return sqrt(term(n_i + n_x, d_xi) + term(n_i + n_y, d_yi) - term(n_i, d_xy));
  }
};

// The least distance seen so far, the first cluster that has it, and the next least distance.
struct Nearest {
  double distance, runner_up;
  int cluster;

  static DEVICE Nearest none() { return {INF, INF, -1}; }

  DEVICE void update(const Nearest& other) {
    runner_up = fmin(fmin(runner_up, other.runner_up), fmax(distance, other.distance));
    if (other.distance < distance || (other.distance == distance && other.cluster < cluster)) {
      distance = other.distance;
      cluster = other.cluster;
    }
  }

  DEVICE bool is_tied() const { return runner_up - distance <= TIE * fabs(distance); }

  // Leaves every lane with the warp's result.
  DEVICE void reduce_warp() {
    for (int flip = WARP_SIZE / 2; flip; flip /= 2) {
      update(
          {__shfl_xor_sync(FULL_MASK, distance, flip), __shfl_xor_sync(FULL_MASK, runner_up, flip),
           __shfl_xor_sync(FULL_MASK, cluster, flip)});
    }
  }
};
