// Each query's k nearest points, by distance and then by index, from a k-d tree.
//
// A thread takes one query, and keeps its neighbours in a heap. Blocks do not cooperate.
//
//   first_points  in   [n_nodes] each node's lowest index, which rules out most of many duplicates
//   distances     out  [n_queries][n_neighbors] by the queries' original numbers
//   indices       out  likewise
#include "device/prelude.cuh"
#include "heap.cuh"
#include "kd_tree.cuh"

extern "C" __global__ void tree_k_nearest(
    KdTreeView tree, Rows queries, const double* __restrict__ first_points, int64 n_neighbors,
    double* distances, int64* indices) {
  if (GLOBAL_THREAD >= queries.size) return;
  const int64 row = queries.order[GLOBAL_THREAD];
  const Query query = tree.query(queries, row);
  const NeighborsHeap heap{distances + row * n_neighbors, indices + row * n_neighbors};
  for (int64 i = 0; i < n_neighbors; ++i) heap.set(i, INF, tree.n_points);
  double radius = INF;
  tree.search(
      query, 0,
      [&](int node, double gap) {
        return gap < radius || (gap == radius && first_points[node] < heap.indices[0]);
      },
      [&](int position) {
        const double reduced = tree.distance(query, position);
        if (reduced <= radius && heap.is_farther(0, reduced, tree.order[position])) {
          heap.sift_down(0, n_neighbors, reduced, tree.order[position]);
          radius = heap.distances[0];
        }
        return false;
      });
  heap.sort(n_neighbors);
  for (int64 i = 0; i < n_neighbors; ++i) {
    heap.distances[i] = reduced_to_distance(heap.distances[i], tree.power);
  }
}
