// Finds DBSCAN's core samples, whose neighbours' weights add up to at least `min_samples`, and
// makes each a set of its own for union_find.cuh.
//
// A warp takes one query, and a lane every 32nd word of its mask.
//
//   mask         in   [n_queries][n_words] a bit for each point within eps
//   first_query  in   the queries are the points from this one on
//   weights      in   [n_points] or null for ones
//   parents      out  [n_points]; it writes the queries' own
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

extern "C" __global__ void find_core_samples(
    const unsigned* __restrict__ mask, int64 n_queries, int64 n_words, int64 first_query,
    int64 n_points, const double* __restrict__ weights, double min_samples, int* parents) {
  const int64 query = GLOBAL_THREAD / WARP_SIZE, point = first_query + query;
  if (query >= n_queries) return;
  const auto mask_word = [&](int64 word) { return mask[query * n_words + word]; };
  double total = 0;
  if (weights) {
    for (int64 word = LANE; word < n_words; word += WARP_SIZE) {
      for (unsigned bits = mask_word(word); bits; bits &= bits - 1) {
        total += weights[word * 32 + __ffs(bits) - 1];
      }
    }
  } else {
#pragma unroll 8
    for (int64 word = LANE; word < n_words; word += WARP_SIZE) total += __popc(mask_word(word));
  }
  total = warp_sum(total);
  if (LANE == 0) parents[point] = total >= min_samples ? point : n_points;
}
