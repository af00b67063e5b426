// Computes the exact distances to the candidates that filter_candidates found, and keeps each
// query's nearest in a heap, whose root is the radius for the next range of the scan. After the
// last range it sorts each heap, and turns its reduced distances into distances.
//
// With `components` it does a step of Boruvka's algorithm: a query skips the points of its own
// component, and d(a, b) becomes the mutual reachability max(d(a, b), core(a), core(b)).
// A component's queries share the least that any has found, and pass over all that is farther.
//
// A warp takes one query. Each lane computes one distance at a time, and lane 0 updates the heap.
//
//   pairs           in      the queries and the points
//   scan            in      the points that the mask covers
//   mask            in      [n_queries][n_words] a bit for each position in `scan`
//   step            in/out  see BoruvkaStep; its arrays are null for a plain search
//   distances       in/out  [n_queries][n_neighbors]; the first range initialises it
//   indices         in/out  [n_queries][n_neighbors]; likewise
#include "device/prelude.cuh"
#include "heap.cuh"
#include "pairs.cuh"
#include "scan_range.cuh"

struct BoruvkaStep {
  const int* components;         // [n_points]
  const double* core_distances;  // [n_points] reduced
  // [n_components] Reduced, and infinity at first. They are doubles, whose bits order so.
  int64* lightest;
  int64 first_query;  // the queries are the points from this one on
};

extern "C" __global__ void select_k_nearest(
    Pairs pairs, ScanRange scan, const unsigned* __restrict__ mask, int64 n_words, BoruvkaStep step,
    int64 n_neighbors, double* distances, int64* indices) {
  const int64 query = GLOBAL_THREAD / WARP_SIZE;
  if (query >= pairs.n_queries) return;
  const NeighborsHeap heap{distances + query * n_neighbors, indices + query * n_neighbors};
  for (int64 i = LANE; scan.start == 0 && i < n_neighbors; i += WARP_SIZE) {
    heap.set(i, INF, pairs.n_points);
  }
  __syncwarp();
  const int* components = step.components;
  const int component = components ? components[step.first_query + query] : 0;
  const double core = components ? step.core_distances[step.first_query + query] : 0;
  // One lane's reading, since other warps may lower it meanwhile.
  const double limit =
      __shfl_sync(FULL_MASK, components ? __longlong_as_double(step.lightest[component]) : INF, 0);
  for (int64 word = LANE; word - LANE < n_words && !(core > limit); word += WARP_SIZE) {
    for (unsigned bits = word < n_words ? mask[query * n_words + word] : 0;
         __any_sync(FULL_MASK, bits); bits &= bits - 1) {
      const int64 point = bits ? scan.point_at(word * 32 + __ffs(bits) - 1, pairs.n_points) : 0;
      const bool is_candidate =
          bits && !(components && (components[point] == component ||
                                   step.core_distances[point] > fmin(limit, heap.distances[0])));
      double distance = is_candidate ? pairs.reduced_distance(query, point) : 0;
      if (components && is_candidate) {
        distance = fmax(distance, fmax(step.core_distances[point], core));
      }
      const bool is_nearer = is_candidate && heap.is_farther(0, distance, point);
      for (unsigned lanes = __ballot_sync(FULL_MASK, is_nearer); lanes; lanes &= lanes - 1) {
        const double lane_distance = __shfl_sync(FULL_MASK, distance, __ffs(lanes) - 1);
        const int64 lane_point = __shfl_sync(FULL_MASK, point, __ffs(lanes) - 1);
        if (LANE == 0 && heap.is_farther(0, lane_distance, lane_point)) {
          heap.sift_down(0, n_neighbors, lane_distance, lane_point);
        }
      }
      __syncwarp();
    }
  }
  if (components && LANE == 0 && heap.distances[0] < limit) {
    atomicMin(step.lightest + component, __double_as_longlong(heap.distances[0]));
  }
  if (scan.start + scan.size < pairs.n_points) return;
  if (LANE == 0) heap.sort(n_neighbors);
  __syncwarp();
  for (int64 i = LANE; i < n_neighbors; i += WARP_SIZE) {
    heap.distances[i] = reduced_to_distance(heap.distances[i], pairs.power);
  }
}
