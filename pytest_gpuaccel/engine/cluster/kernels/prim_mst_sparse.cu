// Runs steps of prim.cuh's algorithm on a connected graph, each in time that grows as log n_points.
//
// A tournament tree finds the least key: level 0 has the best of every 32 points, and each level
// above it the best of every 32 below. One warp does it all, with a lane for each edge, for each
// level that a lowered key climbs, and for each entrant of a match that is played again.
//
//   values, indices, indptr  in      d, as CSR with no repeated entry
//   core_distances           in      [n_points]
//   first_step, n_steps      in      which of the n_points - 1 steps to run
//   state                    in/out  see PrimState
//   winners                  in/out  the levels, end to end; the first step initialises them
#include "device/prelude.cuh"
#include "prim.cuh"

constexpr int LEVEL_BITS = 5;

extern "C" __global__ void prim_mst_sparse(
    const double* __restrict__ values, const int* __restrict__ indices,
    const int64* __restrict__ indptr, int64 n_points, const double* __restrict__ core_distances,
    double alpha, int64 first_step, int64 n_steps, PrimState state, ArgMin* winners) {
  if (WARP_ID) return;
  const ArgMin none{INF, (int)n_points};
  const auto level_size = [&](int level) {
    return ((n_points - 1) >> LEVEL_BITS * (level + 1)) + 1;
  };
  // Lane l holds where level l begins.
  int n_levels = 0, own_start = 0, n_winners = 0;
  do {
    if (LANE == n_levels) own_start = n_winners;
    n_winners += level_size(n_levels);
  } while (level_size(n_levels++) > 1);
  // Every key is infinite at first, so each match goes to its lowest index.
  for (int level = 0; first_step == 0 && level < n_levels; ++level) {
    ArgMin* own = winners + __shfl_sync(FULL_MASK, own_start, level);
    for (int64 i = LANE; i < level_size(level); i += WARP_SIZE) {
      own[i] = {INF, (int)(i << LEVEL_BITS * (level + 1))};
    }
  }
  __syncwarp();

  int current = state.order[first_step];
  for (int64 step = first_step; step < first_step + n_steps; ++step) {
    const double core_distance = core_distances[current];
    const int64 end = indptr[current + 1];
    if (LANE == 0) state.keys[current] = NOT_A_NUMBER;
    __syncwarp();
    for (int64 edge = indptr[current] + LANE; edge - LANE < end; edge += WARP_SIZE) {
      const int point = edge < end ? indices[edge] : current;
      const double distance = edge < end ? values[edge] : 0;
      const double weight = fmax(fmax(core_distance, core_distances[point]), distance / alpha);
      const bool is_lowered = weight < state.keys[point];
      if (is_lowered) state.keys[point] = weight, state.sources[point] = current;
      for (unsigned lanes = __ballot_sync(FULL_MASK, is_lowered); lanes; lanes &= lanes - 1) {
        const double key = __shfl_sync(FULL_MASK, weight, __ffs(lanes) - 1);
        const int lowered = __shfl_sync(FULL_MASK, point, __ffs(lanes) - 1);
        if (LANE < n_levels) {
          winners[own_start + ((int64)lowered >> LEVEL_BITS * (LANE + 1))].update(key, lowered);
        }
      }
    }
    __syncwarp();
    ArgMin best = none;
    for (int level = 0; level < n_levels; ++level) {
      const int64 match = (int64)current >> LEVEL_BITS * (level + 1),
                  entrant = match * WARP_SIZE + LANE;
      const int below = __shfl_sync(FULL_MASK, own_start, max(level - 1, 0));
      // The winner of the match below is in `best`, so its place need not be read back.
      const bool has_played = level && entrant == (int64)current >> LEVEL_BITS * level;
      if (!has_played) best = none;
      if (!level && entrant < n_points) best.update(state.keys[entrant], entrant);
      if (level && !has_played && entrant < level_size(level - 1)) best = winners[below + entrant];
      best.reduce_warp();
      if (LANE == level) winners[own_start + match] = best;
    }
    current = best.point;
    if (LANE == 0) {
      state.order[step + 1] = current;
      state.weights[step] = best.key;
    }
  }
}
