// Computes the distance from every query to every point. A thread takes one pair.
//
//   pairs      in   the queries and the points
//   distances  out  [n_queries][n_points]
#include "device/prelude.cuh"
#include "pairs.cuh"

extern "C" __global__ void pairwise_distances(Pairs pairs, double* distances) {
  if (GLOBAL_THREAD >= pairs.n_queries * pairs.n_points) return;
  const int64 query = GLOBAL_THREAD / pairs.n_points, point = GLOBAL_THREAD % pairs.n_points;
  distances[GLOBAL_THREAD] = reduced_to_distance(pairs.reduced_distance(query, point), pairs.power);
}
