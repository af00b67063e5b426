// Finding the thread of a block that has the greatest merit. Of equals, the last wins.
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

DEVICE double warp_greatest(double value) {
#if __CUDA_ARCH__ >= 800  // which reduces 32 bits in one instruction
  const int64 bits = __double_as_longlong(value), ordered = bits ^ (bits >> 63 & ~0ull >> 1);
  const int high = __reduce_max_sync(FULL_MASK, (int)(ordered >> 32));
  const unsigned low = __reduce_max_sync(FULL_MASK, ordered >> 32 == high ? (unsigned)ordered : 0u);
  const int64 greatest = (unsigned long long)high << 32 | low;
  return __longlong_as_double(greatest ^ (greatest >> 63 & ~0ull >> 1));
#else
  for (int flip = WARP_SIZE / 2; flip; flip /= 2)
    value = fmax(value, __shfl_xor_sync(FULL_MASK, value, flip));
  return value;
#endif
}

// The first `warps` warps each post their best entry, whose `merit` must not be NaN.
template <class Entry>
DEVICE void enter(const Entry& own, Entry (&posted)[WARPS], int warps) {
  if (WARP_ID >= warps) return;
  const unsigned best = __ballot_sync(FULL_MASK, own.merit == warp_greatest(own.merit));
  if (LANE == WARP_SIZE - 1 - __clz(best)) posted[WARP_ID] = own;
}

// After a barrier.
template <class Entry>
DEVICE Entry winner(const Entry (&posted)[WARPS], int warps) {
  int best = 0;
  double merit = posted[0].merit;
#pragma unroll
  for (int warp = 1; warp < WARPS; ++warp)
    if (warp < warps && posted[warp].merit >= merit) best = warp, merit = posted[warp].merit;
  return posted[best];
}
