// Runs steps of prim.cuh's algorithm on all the distances.
//
// One block does it all. A thread owns every 256th point.
//
//   distances            in      d, [n_points][n_points]
//   core_distances       in      [n_points]
//   first_step, n_steps  in      which of the n_points - 1 steps to run
//   state                in/out  see PrimState
#include "device/prelude.cuh"
#include "prim.cuh"

extern "C" __global__ void prim_mst(
    const real* __restrict__ distances, int64 n_points, const double* __restrict__ core_distances,
    double alpha, int64 first_step, int64 n_steps, PrimState state) {
  __shared__ ArgMin by_warp[2][WARPS];
  const ArgMin none{INF, (int)n_points};
  const int thread = threadIdx.x;
  int current = state.order[first_step];

  for (int64 step = first_step; step < first_step + n_steps; ++step) {
    const real* row = distances + current * n_points;
    const double core_distance = core_distances[current];
    if (thread == current % BLOCK_THREADS) state.keys[current] = NOT_A_NUMBER;
    ArgMin block_best = none;
    for (int point = thread; point < n_points; point += BLOCK_THREADS) {
      const double weight = fmax(fmax(core_distance, core_distances[point]), row[point] / alpha);
      double key = state.keys[point];
      if (weight < key) {
        state.keys[point] = key = weight;
        state.sources[point] = current;
      }
      block_best.update(key, point);
    }
    if (WARP_ID * WARP_SIZE < n_points) block_best.reduce_warp();
    if (LANE == 0) by_warp[step % 2][WARP_ID] = block_best;
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < WARPS; ++warp) {
      block_best.update(by_warp[step % 2][warp].key, by_warp[step % 2][warp].point);
    }
    current = block_best.point;
    if (thread == 0) {
      state.order[step + 1] = current;
      state.weights[step] = block_best.key;
    }
  }
}
