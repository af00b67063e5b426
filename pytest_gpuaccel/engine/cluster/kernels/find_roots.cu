// Finds the root of each point's set. A thread takes one point.
//
//   parents  in/out  [n_points] as in union_find.cuh; its paths get shorter
//   roots    out     [n_points] the first point of the set, or n_points for a point in none
#include "device/prelude.cuh"
#include "union_find.cuh"

extern "C" __global__ void find_roots(int* parents, int64 n_points, int* roots) {
  const int64 point = GLOBAL_THREAD;
  if (point >= n_points) return;
  roots[point] = parents[point] == n_points ? n_points : find_root(parents, point);
}
