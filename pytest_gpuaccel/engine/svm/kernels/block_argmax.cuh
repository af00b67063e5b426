// Finds the entry with the greatest `key` among a block's threads. Of equals, the last is chosen.
// Call `post_warp_best`, then any barrier, then `block_best`. The caller supplies the barrier, so
// that it can use the same one to count or to vote.
#pragma once
#include "device/prelude.cuh"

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

// Each of the first `n_warps` warps stores its best entry in shared memory. No key may be NaN.
template <class Entry>
DEVICE void post_warp_best(const Entry& own, Entry (&warp_bests)[WARPS], int n_warps) {
  if (WARP_ID >= n_warps) return;
  const unsigned best = __ballot_sync(FULL_MASK, own.key == warp_max(own.key));
  if (LANE == WARP_SIZE - 1 - __clz(best)) warp_bests[WARP_ID] = own;
}

// Returns the best of the stored entries to every thread.
template <class Entry>
DEVICE Entry block_best(const Entry (&warp_bests)[WARPS], int n_warps) {
  int best = 0;
  double key = warp_bests[0].key;
#pragma unroll
  for (int warp = 1; warp < WARPS; ++warp) {
    if (warp < n_warps && warp_bests[warp].key >= key) {
      best = warp;
      key = warp_bests[warp].key;
    }
  }
  return warp_bests[best];
}
