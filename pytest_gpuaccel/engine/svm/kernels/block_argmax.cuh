// Finds the entry with the greatest `key` among a block's threads. Of equals, the last is chosen.
// Call `post_warp_best`, then any barrier, then `block_best`. The caller supplies the barrier, so
// that it can use the same one to count or to vote.
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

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
