// How many other points are nearer to a row than each of the given ones. Of two that are equally
// near, the first counts as nearer. A warp takes one given point of one row.
//
//   distances  in   [n_rows][n_points] from each row to every point
//   first_row  in   the point that the first row is
//   neighbors  in   [n_rows][n_neighbors] indices of points
//   ranks      out  [n_rows][n_neighbors]
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

extern "C" __global__ void rank_neighbors(
    const real* __restrict__ distances, int64 n_rows, int64 n_points, int64 first_row,
    const int64* __restrict__ neighbors, int64 n_neighbors, int64* ranks) {
  const int64 entry = GLOBAL_THREAD / WARP_SIZE, row = entry / n_neighbors;
  if (row >= n_rows) return;
  const real* own = distances + row * n_points;
  const int64 neighbor = min(max(neighbors[entry], 0LL), n_points - 1);
  const real limit = own[neighbor];
  int64 count = 0;
#pragma unroll 8
  for (int64 point = LANE; point < n_points; point += WARP_SIZE) {
    const real distance = own[point];
    const bool is_nearer = distance < limit || (distance == limit && point < neighbor);
    count += is_nearer && point != first_row + row;
  }
  count = warp_sum(count);
  if (LANE == 0) ranks[entry] = count;
}
