// DBSCAN on precomputed distances, which need not be symmetric. It is launched for each stage:
//
//   FIND_CORES  makes each core sample a set of its own.
//   UNION       unites the core samples that are within eps of each other in both directions.
//   PROPAGATE   passes the lowest root that reaches a set on to each set and border sample that the
//               set reaches. It is repeated while it sets `changed`.
//
// A warp takes one row, and a lane every 32nd of its distances.
//
//   distances  in      [n_points][n_points] dense or sparse
//   weights    in      [n_points] or null for ones
//   parents    in/out  [n_points] as in union_find.cuh; for PROPAGATE, the roots
//   min_roots  in/out  [n_points] by root or border sample; for PROPAGATE only
//   changed    out     [1] set to 1 if `min_roots` changes; for PROPAGATE only
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "union_find.cuh"

enum Stage { FIND_CORES, UNION, PROPAGATE };

extern "C" __global__ void dbscan_precomputed(
    MatrixView<real> distances, double eps, const double* __restrict__ weights, double min_samples,
    int64 stage, int* parents, int* min_roots, int* changed) {
  const int64 n_points = distances.width;
  if (GLOBAL_THREAD / WARP_SIZE >= n_points) return;
  const int point = GLOBAL_THREAD / WARP_SIZE;
  if (stage != FIND_CORES && parents[point] == n_points) return;
  const RowView<real> row = distances.row(point);
  double total = 0;
  for (int i = LANE; i < row.size; i += WARP_SIZE) {
    if (!(row.values[i] <= eps)) continue;
    const int neighbor = row.column(i);
    if (stage == FIND_CORES) {
      total += weights ? weights[neighbor] : 1;
    } else if (stage == UNION) {
      if (neighbor < point && parents[neighbor] != n_points &&
          parents[neighbor] != parents[point] && distances.row(neighbor).at(point, INF) <= eps) {
        union_sets(parents, point, neighbor);
      }
    } else {
      int* target = min_roots + (parents[neighbor] == n_points ? neighbor : parents[neighbor]);
      const int root = min_roots[parents[point]];
      if (root < *target) {
        atomicMin(target, root);
        *changed = 1;
      }
    }
  }
  if (stage != FIND_CORES) return;
  // A sparse row that leaves its own point out is at distance 0 from it.
  if (LANE == 0 && !row.is_dense && row.find(point, -1) < 0) total += weights ? weights[point] : 1;
  total = warp_sum(total);
  if (LANE == 0) parents[point] = total >= min_samples ? point : n_points;
}
