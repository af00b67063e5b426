// DBSCAN on given distances, which need not be the same both ways. In stages:
//   WEIGH makes each core a set of its own.
//   JOIN joins the cores that reach each other.
//   SPREAD, with `parents` now roots, hands the `least` root that reaches a set or a border point
//   on to all that it reaches in turn. It is repeated while it sets `changed`.
// A warp takes one row, and a lane every 32nd of its distances.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "forest.cuh"

enum Stage { WEIGH, JOIN, SPREAD };

extern "C" __global__ void walk_graph(
    const real* values, const int* columns, const int64* starts, int64 points, double radius,
    const double* __restrict__ weights, double least_weight, int64 stage, int* parents, int* least,
    int* changed) {
  const MatrixView<real> distances{values, columns, starts, points};
  if (GLOBAL_THREAD / WARP_SIZE >= points) return;
  const int own = GLOBAL_THREAD / WARP_SIZE;
  if (stage != WEIGH && parents[own] == points) return;
  const RowView<real> row = distances.row(own);
  double total = 0;
  for (int i = LANE; i < row.size; i += WARP_SIZE) {
    if (!(row.values[i] <= radius)) continue;
    const int point = row.column(i);
    if (stage == WEIGH) {
      total += weights ? weights[point] : 1;
    } else if (stage == JOIN) {
      if (point < own && parents[point] != points && parents[point] != parents[own] &&
          distances.row(point).at(own, INF) <= radius)
        join(parents, own, point);
    } else {
      int* theirs = least + (parents[point] == points ? point : parents[point]);
      const int root = least[parents[own]];
      if (root < *theirs) atomicMin(theirs, root), *changed = 1;
    }
  }
  if (stage != WEIGH) return;
  // A sparse row that leaves its own point out is at no distance from it.
  if (LANE == 0 && !row.is_dense && row.find(own, -1) < 0) total += weights ? weights[own] : 1;
  total = warp_sum(total);
  if (LANE == 0) parents[own] = total >= least_weight ? own : points;
}
