// Measures the points that mark_near marked, and keeps each query's `wanted` nearest in its heap,
// whose top is the next reach. After the last turn it sorts them and takes the roots.
// With `groups`, the queries are the points from `first_own` on, and pass over their own group;
// and no distance then counts as less than the floor of either end.
// A warp takes one query. Its lanes measure a point each, and lane 0 tends the heap.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "heap.cuh"
#include "metrics.cuh"

extern "C" __global__ void keep_nearest(
    PAIRS_PARAMETERS, int64 stride, int64 first_turn, int64 turns,
    const unsigned* __restrict__ marks, int64 words, const int* __restrict__ groups,
    const double* __restrict__ floors, int64 first_own, int64 wanted, double* distances,
    int64* indices) {
  const Pairs pairs = PAIRS;
  const int64 query = GLOBAL_THREAD / WARP_SIZE;
  if (query >= query_count) return;
  const Heap heap{distances + query * wanted, indices + query * wanted};
  for (int64 i = LANE; first_turn == 0 && i < wanted; i += WARP_SIZE)
    heap.distances[i] = INF, heap.indices[i] = point_count;
  __syncwarp();
  for (int64 word = LANE; word - LANE < words; word += WARP_SIZE) {
    for (unsigned bits = word < words ? marks[query * words + word] : 0;
         __any_sync(FULL_MASK, bits); bits &= bits - 1) {
      const int64 point =
          bits ? point_at(first_turn + word * 32 + __ffs(bits) - 1, stride, point_count) : 0;
      const bool counts = bits && !(groups && (groups[point] == groups[first_own + query] ||
                                               floors[point] > heap.distances[0]));
      double distance = counts ? pairs.reduced_distance(query, point) : 0;
      if (groups && counts)
        distance = fmax(distance, fmax(floors[point], floors[first_own + query]));
      for (unsigned nearer = __ballot_sync(FULL_MASK, counts && heap.farther(0, distance, point));
           nearer; nearer &= nearer - 1) {
        const double its_distance = __shfl_sync(FULL_MASK, distance, __ffs(nearer) - 1);
        const int64 its_point = __shfl_sync(FULL_MASK, point, __ffs(nearer) - 1);
        if (LANE == 0 && heap.farther(0, its_distance, its_point))
          heap.sink(0, wanted, its_distance, its_point);
      }
      __syncwarp();
    }
  }
  if (first_turn + turns < point_count) return;
  if (LANE == 0) heap.sort(wanted);
  __syncwarp();
  for (int64 i = LANE; i < wanted; i += WARP_SIZE)
    heap.distances[i] = full_distance(heap.distances[i], power);
}
