// Run twice over the marks of all points, in their own order. Without `starts`, it clears the marks
// of points beyond the reach, and counts the rest. With them, it lists those from starts[query] on.
// With `first_own` not negative, the queries are the points from there on, and skip themselves.
// A warp takes one query, and a lane one word of marks at a time.
#include "../numerics/teamwork.cuh"
#include "heap.cuh"
#include "metrics.cuh"

extern "C" __global__ void list_within(
    PAIRS_PARAMETERS, const double* __restrict__ reaches, unsigned* marks, count words,
    count first_own, count* sizes, const count* __restrict__ starts, count sorts,
    double* distances, count* indices) {
  const Pairs pairs = PAIRS;
  const count query = THREAD / WARP;
  if (query >= query_count) return;
  const count start = starts ? starts[query] : 0;
  count size = 0;
  for (count word = LANE; word - LANE < words; word += WARP) {
    unsigned kept = word < words ? marks[query * words + word] : 0;
    count place = start + size + warp_scan(__popc(kept)) - __popc(kept);
    for (unsigned bits = kept; bits; bits &= bits - 1) {
      const count point = word * 32 + __ffs(bits) - 1;
      const double distance = pairs.reduced_distance(query, point);
      if (starts) distances[place] = full_distance(distance, power), indices[place++] = point;
      else if (!(distance <= reaches[query]) || (first_own >= 0 && point == first_own + query)) kept ^= bits & -bits;
    }
    if (word < words) marks[query * words + word] = kept;
    size += warp_sum(__popc(kept));
  }
  __syncwarp();
  if (LANE == 0) sizes[query] = size;
  if (LANE == 0 && starts && sorts) Heap{distances + start, indices + start}.sort(size);
}
