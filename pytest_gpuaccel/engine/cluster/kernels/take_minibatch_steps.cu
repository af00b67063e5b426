// Takes the steps of mini-batch k-means on many small batches, with no launch between them.
//
// A step has two phases: an item for each group of the batch's rows, which finds their nearest
// centres, and then one for each cluster, which moves its centre as minibatch.cuh says. An item
// begins when all those of earlier phases are finished. The first centre wins a tie.
//
//   course   in/out
//   batches  in
//   work     in/out
#include "engine/primitives/kernels/work_queue.cuh"
#include "minibatch.cuh"

constexpr int GROUP_ROWS = WARPS, COLUMNS_PER_LANE = 4;

struct Batches {
  int64 n_steps, size;
  // [n_rows][n_features]
  const real* X;
  // [n_steps][size] rows of X, or null if the batches follow each other there
  const int64* indices;
  // [n_steps][size]
  const double* weights;
};

struct MinibatchWork {
  int* counters;     // see WorkQueue
  real* by_column;   // [n_features][n_clusters] the present centres
  int* labels;       // [size]
  real* distances;   // [size] squared
  double* partials;  // [blocks][WARPS][n_features + 1]
};

DEVICE const real* row_at(const Batches& batches, int64 place, int64 n_features) {
  return batches.X + (batches.indices ? batches.indices[place] : place) * n_features;
}

struct alignas(16) OfGroup {
  real of[GROUP_ROWS];
};

// A thread takes every 256th centre, and a warp then one row.
DEVICE void assign_group(
    const Course& course, const Batches& batches, const MinibatchWork& work, int step, int first) {
  __shared__ OfGroup by_index[BLOCK_THREADS];  // some columns' values, then some centres' distances
  const int n_features = course.n_features, n_clusters = course.n_clusters;
  const int own = min(first + WARP_ID, (int)batches.size - 1);
  const real* row = row_at(batches, step * batches.size + own, n_features);
  real least = INF;
  int label = 0;
  for (int first_center = 0; first_center < n_clusters; first_center += BLOCK_THREADS) {
    const int n_centers = min(n_clusters - first_center, BLOCK_THREADS);
    OfGroup sums = {};
    for (int begin = 0; begin < n_features; begin += BLOCK_THREADS) {
      const int n_columns = min(n_features - begin, BLOCK_THREADS);
      for (int i = LANE; i < n_columns; i += WARP_SIZE) by_index[i].of[WARP_ID] = row[begin + i];
      __syncthreads();
      const real* center = work.by_column + (int64)begin * n_clusters + first_center + threadIdx.x;
#pragma unroll 8
      for (int i = 0; i < ((int)threadIdx.x < n_centers ? n_columns : 0); ++i) {
        const real c = center[(int64)i * n_clusters];
        const OfGroup x = by_index[i];
#pragma unroll
        for (int r = 0; r < GROUP_ROWS; ++r) sums.of[r] += (x.of[r] - c) * (x.of[r] - c);
      }
      __syncthreads();
    }
    by_index[threadIdx.x] = sums;
    __syncthreads();
    for (int i = LANE; i < n_centers; i += WARP_SIZE) {
      if (by_index[i].of[WARP_ID] < least)
        least = by_index[i].of[WARP_ID], label = first_center + i;
    }
    __syncthreads();
  }
  const real nearest = -warp_max(-(double)least);
  label = ~warp_max(least == nearest ? ~(unsigned)label : 0u);
  if (!LANE && first + WARP_ID < batches.size)
    work.labels[own] = label, work.distances[own] = nearest;
}

// Each warp adds up the cluster's rows in its part of the batch, and the first then moves it.
DEVICE void move_cluster(
    const Course& course, const Batches& batches, const MinibatchWork& work, int step,
    int cluster) {
  __shared__ double inertias[WARPS];
  const int n_features = course.n_features, width = n_features + 1;
  double* partials = work.partials + (int64)blockIdx.x * WARPS * width;
  for (int begin = 0; begin < n_features; begin += COLUMNS_PER_LANE * WARP_SIZE) {
    double sums[COLUMNS_PER_LANE] = {}, total = 0, inertia = 0;
    for (int first = WARP_ID * WARP_SIZE; first < batches.size; first += BLOCK_THREADS) {
      const int64 place = step * batches.size + first + LANE;
      const bool is_member = first + LANE < batches.size && work.labels[first + LANE] == cluster;
      const double own_weight = is_member ? batches.weights[place] : 0.0;
      const int64 own_start = is_member ? row_at(batches, place, n_features) - batches.X : 0;
      total += own_weight;
      if (is_member) inertia += own_weight * work.distances[first + LANE];
      for (unsigned left = __ballot_sync(FULL_MASK, is_member); left; left &= left - 1) {
        const double weight = __shfl_sync(FULL_MASK, own_weight, __ffs(left) - 1);
        const real* row = batches.X + __shfl_sync(FULL_MASK, own_start, __ffs(left) - 1);
#pragma unroll
        for (int c = 0; c < COLUMNS_PER_LANE; ++c) {
          const int column = begin + c * WARP_SIZE + LANE;
          if (column < n_features) sums[c] += weight * row[column];
        }
      }
    }
#pragma unroll
    for (int c = 0; c < COLUMNS_PER_LANE; ++c) {
      const int column = begin + c * WARP_SIZE + LANE;
      if (column < n_features) partials[WARP_ID * width + column] = sums[c];
    }
    total = warp_sum(total), inertia = warp_sum(inertia);
    if (!LANE) partials[WARP_ID * width + n_features] = total, inertias[WARP_ID] = inertia;
  }
  __syncthreads();
  if (WARP_ID) return;
  update_center(course, step, cluster, partials, WARPS, width, work.by_column);
  if (!LANE) statistic(course, step + 1, INERTIAS, cluster) = sum_partials(inertias, WARPS, 1);
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    take_minibatch_steps(Course course, Batches batches, MinibatchWork work) {
  const WorkQueue queue{work.counters};
  const int n_groups = (batches.size - 1) / GROUP_ROWS + 1, n_items = n_groups + course.n_clusters;
  for (;;) {
    const int taken = queue.take(), step = taken / n_items, item = taken % n_items;
    if (step >= batches.n_steps) return;
    queue.wait_for(step * n_items + (item < n_groups ? 0 : n_groups));
    if (item < n_groups) {
      assign_group(course, batches, work, step, item * GROUP_ROWS);
    } else {
      move_cluster(course, batches, work, step, item - n_groups);
    }
    queue.finish();
  }
}
