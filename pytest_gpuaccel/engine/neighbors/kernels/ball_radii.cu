// The radius of each node of a ball tree: the greatest distance from its centre to one of its
// points.
//
// A thread takes one point, and each node that holds it.
//
//   points   in      [n_points][width] in the tree's order
//   centers  in      [n_nodes][width]
//   radii    in/out  [n_nodes], zero before. They are doubles, whose bits order as they do.
#include "device/prelude.cuh"
#include "halving.cuh"
#include "metrics.cuh"

extern "C" __global__ void ball_radii(
    const double* __restrict__ points, int64 n_points, int64 width, double power, int64 n_levels,
    const double* __restrict__ centers, int64* radii) {
  const int64 position = GLOBAL_THREAD;
  if (position >= n_points) return;
  NodeOfPosition node{position, n_points};
  for (int level = 0; level < n_levels; ++level, node.descend()) {
    const int64 number = (1LL << level) - 1 + node.index;
    const double reduced =
        dense_distance(points + position * width, centers + number * width, width, power);
    const int64 bits = __double_as_longlong(reduced_to_distance(reduced, power));
    if (bits > *(volatile int64*)(radii + number)) atomicMax(radii + number, bits);
  }
}
