// Joins the sets at the two ends of each edge that is lighter than a limit. A thread takes one
// edge.
//
//   sources, targets  in      [n_edges]
//   weights           in      [n_edges]
//   parents           in/out  [n_points] as in union_find.cuh
#include "device/prelude.cuh"
#include "union_find.cuh"

extern "C" __global__ void union_light_edges(
    const int* __restrict__ sources, const int* __restrict__ targets,
    const double* __restrict__ weights, int64 n_edges, double limit, int* parents) {
  const int64 edge = GLOBAL_THREAD;
  if (edge < n_edges && weights[edge] < limit) union_sets(parents, sources[edge], targets[edge]);
}
