// Prim's algorithm on mutual reachability, for `steps` steps from `first_step`, breaking ties as
// scikit-learn does: the first of the nearest points joins next, by the oldest of its shortest
// edges. order[0] is the first point. Each step puts the next in `order`, and its edge's length in
// `lengths`. keys[point] is its shortest edge to the tree, from sources[point]; or NaN, once it is
// in the tree. One block does it all. A thread owns every 256th point, and holds the best of them.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "engine/primitives/kernels/reduce.cuh"

struct Candidate {
  double key;
  int point;

  DEVICE void offer(double other_key, int other) {
    if (other_key < key || (other_key == key && other < point)) key = other_key, point = other;
  }

  DEVICE void share(int lanes) {
    for (int flip = lanes / 2; flip; flip /= 2) {
      const double other_key = __shfl_xor_sync(FULL_MASK, key, flip);
      offer(other_key, __shfl_xor_sync(FULL_MASK, point, flip));
    }
  }
};

extern "C" __global__ void grow_tree(
    const real* __restrict__ values, const int* __restrict__ columns,
    const int64* __restrict__ starts, int64 points, const double* __restrict__ cores, double alpha,
    int64 first_step, int64 steps, double* keys, int* sources, int* order, double* lengths) {
  __shared__ Candidate by_warp[2][WARPS];
  const MatrixView<real> distances{values, columns, starts, points};
  const Candidate none{INF, (int)points};
  const int thread = threadIdx.x;
  int newest = order[first_step];
  Candidate best = none;
  for (int point = thread; point < points; point += BLOCK_THREADS) best.offer(keys[point], point);

  for (int64 step = first_step; step < first_step + steps; ++step) {
    const RowView<real> row = distances.row(newest);
    const double core = cores[newest];
    const int owner = newest % BLOCK_THREADS;
    const auto shorten = [&](int point, double distance) {
      const double length = fmax(fmax(core, cores[point]), distance / alpha);
      double key = keys[point];
      if (length < key) keys[point] = key = length, sources[point] = newest;
      best.offer(key, point);
    };
    if (thread == owner) keys[newest] = INF - INF, best = none;
    if (row.is_dense) {
      for (int point = thread; point < points; point += BLOCK_THREADS)
        shorten(point, row.values[point]);
    } else {
      if (WARP_ID == owner / WARP_SIZE) {  // which helps the owner find its next best
        __syncwarp();
        Candidate next = none;
        for (int point = owner + LANE * BLOCK_THREADS; point < points;
             point += WARP_SIZE * BLOCK_THREADS)
          next.offer(keys[point], point);
        next.share(WARP_SIZE);
        if (thread == owner) best = next;
        __syncwarp();
      }
      // Each thread first finds its own edges among the next 32, so that a warp's reads overlap.
      for (int first = 0; first < row.size; first += 32) {
        unsigned own_edges = 0;
#pragma unroll 8
        for (int i = 0; i < min(row.size - first, 32); ++i)
          own_edges |= (unsigned)((unsigned)row.indices[first + i] % BLOCK_THREADS == threadIdx.x)
                       << i;
        for (; own_edges; own_edges &= own_edges - 1) {
          const int i = first + __ffs(own_edges) - 1;
          shorten(row.indices[i], row.values[i]);
        }
      }
    }
    Candidate winner = best;
    if (WARP_ID * WARP_SIZE < points) winner.share(WARP_SIZE);
    if (LANE == 0) by_warp[step % 2][WARP_ID] = winner;
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < WARPS; ++warp)
      winner.offer(by_warp[step % 2][warp].key, by_warp[step % 2][warp].point);
    newest = winner.point;
    if (thread == 0) order[step + 1] = newest, lengths[step] = winner.key;
  }
}
