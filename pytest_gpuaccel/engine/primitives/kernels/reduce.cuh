// Sums, maxima and scans by a whole warp or a whole block. Each adds in a fixed order.
// They are our own, since CUB's headers add two seconds to the compilation of each kernel.
#pragma once
#include "device/prelude.cuh"

template <class T>
DEVICE T warp_sum(T value) {
  for (int flip = WARP_SIZE / 2; flip; flip /= 2) value += __shfl_xor_sync(FULL_MASK, value, flip);
  return value;
}

DEVICE unsigned warp_max(unsigned value) {
#if __CUDA_ARCH__ >= 800  // which reduces 32 bits in one instruction
  return __reduce_max_sync(FULL_MASK, value);
#else
  for (int flip = WARP_SIZE / 2; flip; flip /= 2) {
    value = max(value, __shfl_xor_sync(FULL_MASK, value, flip));
  }
  return value;
#endif
}

// No value may be NaN.
DEVICE double warp_max(double value) {
#if __CUDA_ARCH__ >= 800  // which reduces 32 bits in one instruction
  // With a negative number's other bits flipped, doubles are ordered as integers are.
  const int64 bits = __double_as_longlong(value), ordered = bits ^ (bits >> 63 & ~0ull >> 1);
  const int high = __reduce_max_sync(FULL_MASK, (int)(ordered >> 32));
  const unsigned low = __reduce_max_sync(FULL_MASK, ordered >> 32 == high ? (unsigned)ordered : 0u);
  const int64 largest = (unsigned long long)high << 32 | low;
  return __longlong_as_double(largest ^ (largest >> 63 & ~0ull >> 1));
#else
  for (int flip = WARP_SIZE / 2; flip; flip /= 2) {
    value = fmax(value, __shfl_xor_sync(FULL_MASK, value, flip));
  }
  return value;
#endif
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
