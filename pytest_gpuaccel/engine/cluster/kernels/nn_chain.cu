// Runs steps of the nearest-neighbour chain (Mullner, 2011), with SciPy's choices among ties.
// VARIANT is the linkage.
//
// A step finds the nearest cluster to the one that ends the chain. If that is the one before it,
// which wins a tie, the two merge and keep the higher number. Otherwise the chain grows by it.
//
// One block does it all. A thread owns every 256th place of `clusters`.
//
//   distances  in/out  [n_points][n_points] between the clusters, each numbered as its last point
//   clusters   in/out  [n_clusters] those that are left, ascending; one that merges away becomes -1
//   sizes      in/out  [n_points] their numbers of points, or 0
//   state      in/out  see ChainState
#include "device/prelude.cuh"
#include "linkage.cuh"

struct ChainState {
  // [n_points] The clusters on the chain.
  int* chain;
  // [3] The chain's length, the number of merges so far, and whether any step met a tie.
  int* counters;
  // [n_merges][3] Each merge's two clusters and their distance.
  double* merges;
  int64 n_merges;
};

// One block hides no latency with other blocks' work, so each thread has so many loads in flight.
constexpr int LOADS = 8;

DEVICE void load_clusters(const int* clusters, int n_clusters, int first, int (&loaded)[LOADS]) {
#pragma unroll
  for (int i = 0; i < LOADS; ++i) {
    const int place = first + i * BLOCK_THREADS;
    loaded[i] = place < n_clusters ? clusters[place] : -1;
  }
}

// The whole block must call it, and each thread gets the result.
DEVICE Nearest find_nearest(const double* row, int own, const int* clusters, int n_clusters) {
  __shared__ Nearest by_warp[WARPS];
  Nearest nearest = Nearest::none();
  for (int first = threadIdx.x; first < n_clusters; first += LOADS * BLOCK_THREADS) {
    int others[LOADS];
    double found[LOADS];
    load_clusters(clusters, n_clusters, first, others);
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
      found[i] = others[i] < 0 || others[i] == own ? INF : row[others[i]];
    }
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
      if (found[i] < nearest.runner_up) nearest.update({found[i], INF, others[i]});
    }
  }
  if (WARP_ID * WARP_SIZE < n_clusters) nearest.reduce_warp();
  if (LANE == 0) by_warp[WARP_ID] = nearest;
  __syncthreads();
  nearest = by_warp[0];
  for (int warp = 1; warp < WARPS; ++warp) nearest.update(by_warp[warp]);
  return nearest;
}

// Gives y the distances of its union with x, and takes x off the list.
DEVICE void merge_rows(
    double* distances, int64 n_points, int* clusters, int n_clusters, const int* sizes, int x,
    int y, const Merge& merge) {
  for (int first = threadIdx.x; first < n_clusters; first += LOADS * BLOCK_THREADS) {
    int others[LOADS], n_i[LOADS];
    double d_xi[LOADS], d_yi[LOADS];
    load_clusters(clusters, n_clusters, first, others);
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
      const bool is_left = others[i] >= 0;
      d_xi[i] = is_left ? distances[x * n_points + others[i]] : 0;
      d_yi[i] = is_left ? distances[y * n_points + others[i]] : 0;
      n_i[i] = is_left ? sizes[others[i]] : 0;
    }
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
      if (others[i] == x) clusters[first + i * BLOCK_THREADS] = -1;
      if (others[i] < 0 || others[i] == x || others[i] == y) continue;
      const double distance = merge.distance_to(d_xi[i], d_yi[i], n_i[i]);
      distances[y * n_points + others[i]] = distances[others[i] * n_points + y] = distance;
    }
  }
}

extern "C" __global__ void nn_chain(
    double* distances, int64 n_points, int* clusters, int64 n_clusters, int* sizes, int64 n_steps,
    ChainState state) {
  int length = state.counters[0], n_done = state.counters[1], has_tie = state.counters[2];
  int first_place = 0;
  for (int64 step = 0; step < n_steps && n_done < state.n_merges; ++step) {
    while (clusters[first_place] < 0) ++first_place;
    const int last = length ? state.chain[length - 1] : clusters[first_place];
    const int previous = length > 1 ? state.chain[length - 2] : -1;
    const double* row = distances + last * n_points;
    const double to_previous = previous < 0 ? INF : row[previous];
    const Nearest nearest = find_nearest(row, last, clusters, n_clusters);
    has_tie |= nearest.is_tied();
    if (nearest.distance < to_previous) {
      length = max(length, 1) + 1;
      if (threadIdx.x == 0) {
        state.chain[length - 2] = last;
        state.chain[length - 1] = nearest.cluster;
      }
    } else {
      const int x = min(last, previous), y = max(last, previous), n_x = sizes[x], n_y = sizes[y];
      const Merge merge{(double)n_x, (double)n_y, to_previous};
      merge_rows(distances, n_points, clusters, n_clusters, sizes, x, y, merge);
      __syncthreads();
      if (threadIdx.x == 0) {
        sizes[x] = 0;
        sizes[y] = n_x + n_y;
        double* record = state.merges + 3 * (int64)n_done;
        record[0] = x;
        record[1] = y;
        record[2] = to_previous;
      }
      length -= 2;
      ++n_done;
    }
    __syncthreads();
  }
  if (threadIdx.x == 0) {
    state.counters[0] = length;
    state.counters[1] = n_done;
    state.counters[2] = has_tie;
  }
}
