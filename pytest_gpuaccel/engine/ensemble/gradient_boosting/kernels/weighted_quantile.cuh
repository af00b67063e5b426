// scikit-learn's weighted percentile, which is the first of some sorted values at which their
// cumulative weight reaches a fraction of the total.
#pragma once
#include "device/prelude.cuh"
#include "engine/tree/kernels/thread_group.cuh"

struct WeightReached {
  double weight;
  int position;
};

// Adds weights until they reach `wanted`, or to the end. One thread adds them in order, as NumPy
// does, since with equal weights the last bit decides between two values. The others only load.
template <class WeightAt>
DEVICE WeightReached add_weights_up_to(int size, WeightAt weight_at, double wanted) {
  __shared__ double tile[BLOCK_THREADS];
  WeightReached reached{0, size - 1};
  for (int first = 0; first < size; first += BLOCK_THREADS) {
    const int own = first + threadIdx.x;
    tile[threadIdx.x] = own < size ? weight_at(own) : 0;
    __syncthreads();
    if (threadIdx.x == 0) {
      int n_short = 0;
#pragma unroll 8
      for (int i = 0; i < BLOCK_THREADS; ++i) {
        reached.weight += tile[i];
        n_short += reached.weight < wanted;
      }
      if (n_short < BLOCK_THREADS) reached.position = first + n_short;
    }
    if (__syncthreads_count(threadIdx.x == 0 && reached.weight >= wanted)) break;
  }
  return broadcast(reached);
}

// Returns the position of that value. The whole block calls this.
template <class WeightAt>
DEVICE int quantile_position(int size, WeightAt weight_at, double fraction, bool are_all_ones) {
  if (are_all_ones) return min(max((int)ceil(fraction * size), 1), size) - 1;
  const double total = add_weights_up_to(size, weight_at, INF).weight;
  return add_weights_up_to(size, weight_at, fraction * total).position;
}
