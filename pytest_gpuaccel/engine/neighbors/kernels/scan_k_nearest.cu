// The k nearest points of a few queries, for k up to a warp's size, from exact distances alone.
//
// A query has `n_slices` blocks, which stride over its candidates and each keep their k nearest.
// The candidates are all the points, or those that an earlier launch kept. A launch with one slice
// is the last, and turns the reduced distances into distances.
//
//   pairs           in   the queries and the points
//   kept_distances  in   [n_queries][n_candidates] reduced, or null for all the points
//   kept_indices    in   [n_queries][n_candidates], or null likewise
//   distances       out  [n_queries][n_slices][n_neighbors], nearest first
//   indices         out  likewise
#include "device/prelude.cuh"
#include "pairs.cuh"

struct Neighbor {
  double distance;
  int index;

  // Of two at the same distance, the one with the lower index counts as the nearer.
  DEVICE bool precedes(const Neighbor& other) const {
    return distance < other.distance || (distance == other.distance && index < other.index);
  }

  DEVICE Neighbor of_lane(int lane) const {
    return {__shfl_sync(FULL_MASK, distance, lane), __shfl_sync(FULL_MASK, index, lane)};
  }
};

// Lane i holds the warp's i-th nearest so far in `own`, and every lane the k-th in `bound`.
struct WarpList {
  Neighbor own, bound;
  int n_neighbors;

  // Each lane offers one candidate.
  DEVICE void offer(const Neighbor& offered) {
    unsigned lanes = __ballot_sync(FULL_MASK, offered.precedes(bound));
    while (lanes) {
      const Neighbor candidate = offered.of_lane(__ffs(lanes) - 1);
      const Neighbor previous = own.of_lane(max(LANE - 1, 0));
      if (candidate.precedes(own))
        own = LANE && candidate.precedes(previous) ? previous : candidate;
      bound = own.of_lane(n_neighbors - 1);
      lanes &= (lanes - 1) & __ballot_sync(FULL_MASK, offered.precedes(bound));
    }
  }
};

extern "C" __global__ void scan_k_nearest(
    Pairs pairs, const double* __restrict__ kept_distances, const int64* __restrict__ kept_indices,
    int64 n_candidates, int64 n_slices, int64 n_neighbors, double* distances, int64* indices) {
  __shared__ Neighbor of_warps[BLOCK_THREADS];
  // Blocks that run together read the same points.
  const int64 query = blockIdx.x % pairs.n_queries, slice = blockIdx.x / pairs.n_queries;
  const Neighbor none{INF, (int)pairs.n_points};
  WarpList list{none, none, (int)n_neighbors};
  for (int64 i = slice * BLOCK_THREADS + threadIdx.x; i - LANE < n_candidates;
       i += n_slices * BLOCK_THREADS) {
    const int64 kept = query * n_candidates + i;
    list.offer(
        i >= n_candidates ? none
        : kept_indices    ? Neighbor{kept_distances[kept], (int)kept_indices[kept]}
                          : Neighbor{pairs.reduced_distance(query, i), (int)i});
  }
  of_warps[threadIdx.x] = LANE < n_neighbors ? list.own : none;
  __syncthreads();
  if (WARP_ID) return;
  for (int warp = 1; warp < WARPS; ++warp) list.offer(of_warps[warp * WARP_SIZE + LANE]);
  if (LANE >= n_neighbors) return;
  const int64 slot = (query * n_slices + slice) * n_neighbors + LANE;
  const double reduced = list.own.distance;
  distances[slot] = n_slices > 1 ? reduced : reduced_to_distance(reduced, pairs.power);
  indices[slot] = list.own.index;
}
