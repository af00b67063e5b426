// Run twice over the marks of all points, in their own order. Without `starts`, it clears the marks
// of points beyond the reach, and counts the rest. With them, it lists those from starts[query] on.
// With `first_own` not negative, the queries are the points from there on, and skip themselves.
// A warp takes one query, and a lane one word of marks at a time.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "heap.cuh"
#include "metrics.cuh"

extern "C" __global__ void list_within(
    PAIRS_PARAMETERS, const double* __restrict__ reaches, unsigned* marks, int64 words,
    int64 first_own, int64* sizes, const int64* __restrict__ starts, int64 sorts, double* distances,
    int64* indices) {
  const Pairs pairs = PAIRS;
  const int64 query = GLOBAL_THREAD / WARP_SIZE;
  if (query >= query_count) return;
  const int64 start = starts ? starts[query] : 0;
  int64 size = 0;
  for (int64 word = LANE; word - LANE < words; word += WARP_SIZE) {
    unsigned kept = word < words ? marks[query * words + word] : 0;
    int64 place = start + size + warp_scan(__popc(kept)) - __popc(kept);
    for (unsigned bits = kept; bits; bits &= bits - 1) {
      const int64 point = word * 32 + __ffs(bits) - 1;
      const double distance = pairs.reduced_distance(query, point);
      if (starts)
        distances[place] = full_distance(distance, power), indices[place++] = point;
      else if (!(distance <= reaches[query]) || (first_own >= 0 && point == first_own + query))
        kept ^= bits & -bits;
    }
    if (word < words) marks[query * words + word] = kept;
    size += warp_sum(__popc(kept));
  }
  __syncwarp();
  if (LANE == 0) sizes[query] = size;
  if (LANE == 0 && starts && sorts) Heap{distances + start, indices + start}.sort(size);
}
