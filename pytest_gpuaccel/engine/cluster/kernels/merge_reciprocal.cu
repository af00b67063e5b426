// Merges any number of disjoint pairs of clusters at once, and finds each cluster's nearest after
// that. VARIANT is the linkage.
//
// A warp takes the row of one cluster that is left. It writes only that row, and reads only that
// and the row of the cluster that it absorbs, so the matrix changes in place. Between two unions,
// the two rows apply the merges in opposite orders, and so can differ by rounding.
//
//   distances  in/out  [n_points][n_points] between the clusters, each numbered as its last point
//   packed     in      [n_clusters] the Cluster of each that is left after the merges, ascending
//   nearest    out     [n_clusters][3] the nearest one's place among them, its distance, and
//                      whether another is as near
#include "device/prelude.cuh"
#include "linkage.cuh"

// As `_CLUSTER` in linkage.py. The sizes are those before the merge.
struct Cluster {
  int number, size;
  // The cluster that it absorbs, whose size is 0 if there is none, and the distance between them.
  int absorbed, absorbed_size;
  double height;

  DEVICE Merge merge() const { return {(double)absorbed_size, (double)size, height}; }
};

extern "C" __global__ void merge_reciprocal(
    double* distances, int64 n_points, const int64* __restrict__ packed, int64 n_clusters,
    double* nearest) {
  const Cluster* clusters = (const Cluster*)packed;
  const int64 own_place = GLOBAL_THREAD / WARP_SIZE;
  // Spare warps leave as a whole, so the shuffles miss no lane.
  if (own_place >= n_clusters) return;
  const Cluster own = clusters[own_place];
  double* row = distances + own.number * n_points;
  const double* absorbed_row = distances + own.absorbed * n_points;
  const auto distance_to = [&](int other, int size) {
    if (!own.absorbed_size) return row[other];
    return own.merge().distance_to(absorbed_row[other], row[other], size);
  };

  Nearest best = Nearest::none();
  for (int place = LANE; place < n_clusters; place += WARP_SIZE) {
    if (place == own_place) continue;
    const Cluster other = clusters[place];
    double distance = distance_to(other.number, other.size);
    if (other.absorbed_size) {
      const double to_absorbed = distance_to(other.absorbed, other.absorbed_size);
      distance = other.merge().distance_to(to_absorbed, distance, own.size + own.absorbed_size);
    }
    if (own.absorbed_size || other.absorbed_size) row[other.number] = distance;
    if (distance < best.runner_up) best.update({distance, INF, place});
  }
  best.reduce_warp();
  if (LANE == 0) {
    nearest[3 * own_place] = best.cluster;
    nearest[3 * own_place + 1] = best.distance;
    nearest[3 * own_place + 2] = best.is_tied();
  }
}
