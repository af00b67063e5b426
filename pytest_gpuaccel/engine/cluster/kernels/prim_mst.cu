// Runs steps of Prim's algorithm on all the distances, for HDBSCAN's minimum spanning tree. An
// edge's weight is the mutual reachability distance
//
//   w(a, b) = max(core(a), core(b), d(a, b) / alpha)
//
// Each step lowers key(b) to w(a, b) for the point a that was added last, and then adds the point
// with the least key. Ties fall as in scikit-learn: the lowest index is added next, by the oldest
// of its lightest edges.
//
// One block does it all. A thread owns every 256th point.
//
//   distances            in      d, [n_points][n_points]
//   core_distances       in      [n_points]
//   first_step, n_steps  in      which of the n_points - 1 steps to run
//   state                in/out  see PrimState
#include "device/prelude.cuh"

struct PrimState {
  // [n_points] The weight of a point's lightest edge to the tree: at first infinity, and NaN once
  // the point is in the tree.
  double* keys;
  // [n_points] That edge's other end.
  int* sources;
  // [n_points] The points in the order that they are added. The caller sets the first.
  int* order;
  // [n_points - 1] The weight of the edge that each step adds.
  double* weights;
};

// The least key seen so far, and the first point that has it.
struct ArgMin {
  double key;
  int point;

  DEVICE void update(double other_key, int other_point) {
    if (other_key < key || (other_key == key && other_point < point)) {
      key = other_key;
      point = other_point;
    }
  }

  // Leaves every lane with the warp's minimum.
  DEVICE void reduce_warp() {
    for (int lane_mask = WARP_SIZE / 2; lane_mask; lane_mask /= 2) {
      const double other_key = __shfl_xor_sync(FULL_MASK, key, lane_mask);
      update(other_key, __shfl_xor_sync(FULL_MASK, point, lane_mask));
    }
  }
};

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
