// Sums and scans by a whole warp or a whole block. Each adds in a fixed order.
// They are our own, since CUB's headers add two seconds to the compilation of each kernel.
#pragma once
#include "device/prelude.cuh"

template <class T>
DEVICE T warp_sum(T value) {
  for (int flip = WARP_SIZE / 2; flip; flip /= 2) value += __shfl_xor_sync(FULL_MASK, value, flip);
  return value;
}

// The sum over this lane and those before it. Only the first `lanes` get a right answer.
template <class T>
DEVICE T warp_scan(T value, int lanes = WARP_SIZE) {
  for (int distance = 1; distance < WARP_SIZE && distance < lanes; distance *= 2) {
    const T earlier = __shfl_up_sync(FULL_MASK, value, distance);
    if (LANE >= distance) value += earlier;
  }
  return value;
}

// From `warp_scan`'s result, the sum over the lanes before this one. It subtracts nothing, so a
// small sum keeps its digits beside a large one.
template <class T>
DEVICE T before_lane(T through) {
  const T previous = __shfl_up_sync(FULL_MASK, through, 1);
  return LANE ? previous : 0;
}

// The sum over the threads before this one, and over all of them. It holds two barriers.
template <class T>
DEVICE T block_scan(T value, T& total) {
  __shared__ T by_warp[WARPS];
  const T through = warp_scan(value);
  T before = before_lane(through);
  if (LANE == WARP_SIZE - 1) by_warp[WARP_ID] = through;
  __syncthreads();
  total = 0;
  for (int warp = 0; warp < WARPS; ++warp) {
    if (warp == WARP_ID) before += total;
    total += by_warp[warp];
  }
  __syncthreads();
  return before;
}
