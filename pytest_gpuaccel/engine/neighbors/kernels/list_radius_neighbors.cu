// Lists each query's neighbours within its radius, in two launches. Without `indptr`, it clears the
// bits of the candidates that are beyond the radius, and counts the rest. With it, it writes those
// out from indptr[query] on.
//
// A warp takes one query, and a lane one word of the mask at a time.
//
//   pairs        in      the queries and the points
//   radii        in      [n_queries] reduced
//   mask         in/out  [n_queries][n_words] a bit for each point, in the points' own order
//   first_query  in      unless negative, the queries are the points from this one on, and each
//                        skips itself
//   counts       out     [n_queries]
//   indptr       in      [n_queries] the exclusive scan of `counts`, or null
//   sort         in      whether to list the nearest first, and not by index
//   distances    out     [sum of counts]; null if `indptr` is
//   indices      out     [sum of counts]; likewise
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "heap.cuh"
#include "pairs.cuh"

extern "C" __global__ void list_radius_neighbors(
    Pairs pairs, const double* __restrict__ radii, unsigned* mask, int64 n_words, int64 first_query,
    int64* counts, const int64* __restrict__ indptr, int64 sort, double* distances,
    int64* indices) {
  const int64 query = GLOBAL_THREAD / WARP_SIZE;
  if (query >= pairs.n_queries) return;
  const int64 start = indptr ? indptr[query] : 0;
  int64 count = 0;
  for (int64 word = LANE; word - LANE < n_words; word += WARP_SIZE) {
    unsigned kept = word < n_words ? mask[query * n_words + word] : 0;
    int64 offset = start + count + warp_scan(__popc(kept)) - __popc(kept);
    for (unsigned bits = kept; bits; bits &= bits - 1) {
      const int64 point = word * 32 + __ffs(bits) - 1;
      const double distance = pairs.reduced_distance(query, point);
      if (indptr) {
        distances[offset] = reduced_to_distance(distance, pairs.power);
        indices[offset++] = point;
      } else if (!(distance <= radii[query]) ||
                 (first_query >= 0 && point == first_query + query)) {
        kept ^= bits & -bits;
      }
    }
    if (word < n_words) mask[query * n_words + word] = kept;
    count += warp_sum(__popc(kept));
  }
  __syncwarp();
  if (LANE == 0) counts[query] = count;
  if (LANE == 0 && indptr && sort) NeighborsHeap{distances + start, indices + start}.sort(count);
}
