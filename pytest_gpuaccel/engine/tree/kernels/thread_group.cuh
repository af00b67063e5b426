// Collectives for the threads that work on one feature or one node together: a thread, a warp or a
// block. Every thread of the group makes each call and gets its result. Sums are in a fixed order.
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

#define LOWER_LANES ((1u << LANE) - 1)

template <int SIZE>
struct ThreadGroup {
  static DEVICE int rank() { return threadIdx.x % SIZE; }

  static DEVICE void sync() {
    if (SIZE == WARP_SIZE) __syncwarp();
    if (SIZE == BLOCK_THREADS) __syncthreads();
  }

  static DEVICE bool any(bool vote) {
    return SIZE == 1           ? vote
           : SIZE == WARP_SIZE ? __any_sync(FULL_MASK, vote)
                               : __syncthreads_count(vote);
  }

  template <class T, class Combine>
  static DEVICE T reduce(T value, Combine combine) {
    for (int flip = WARP_SIZE / 2; SIZE > 1 && flip; flip /= 2)
      value = combine(value, __shfl_xor_sync(FULL_MASK, value, flip));
    if (SIZE < BLOCK_THREADS) return value;
    __shared__ T by_warp[WARPS];
    if (LANE == 0) by_warp[WARP_ID] = value;
    __syncthreads();
    value = by_warp[0];
    for (int warp = 1; warp < WARPS; ++warp) value = combine(value, by_warp[warp]);
    __syncthreads();
    return value;
  }

  template <class T>
  static DEVICE T sum(T value) {
    return reduce(value, [](T a, T b) { return a + b; });
  }

  // Returns the exclusive prefix sum, and sets `total` to the sum over the group.
  template <class T>
  static DEVICE T scan(T value, T& total) {
    if (SIZE == 1) {
      total = value;
      return 0;
    }
    if (SIZE == BLOCK_THREADS) return block_scan(value, total);
    const T through = warp_scan(value);
    total = __shfl_sync(FULL_MASK, through, WARP_SIZE - 1);
    return before_lane(through);
  }
};

// Returns thread 0's value to the whole block.
template <class T>
DEVICE T broadcast(T value) {
  __shared__ T slot;
  if (threadIdx.x == 0) slot = value;
  __syncthreads();
  value = slot;
  __syncthreads();
  return value;
}
