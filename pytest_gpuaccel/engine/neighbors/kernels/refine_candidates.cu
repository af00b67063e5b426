// Makes a mask from filter_candidates exact: computes the distances of its uncertain pairs in
// float64, and clears the bits of those beyond the radius. A thread takes one word of the mask.
//
//   pairs      in      the queries and the points
//   radius     in      reduced
//   uncertain  in      [n_queries][n_words] a bit for each point, in the points' own order
//   mask       in/out  [n_queries][n_words] likewise
#include "device/prelude.cuh"
#include "pairs.cuh"

extern "C" __global__ void refine_candidates(
    Pairs pairs, double radius, int64 n_words, const unsigned* __restrict__ uncertain,
    unsigned* mask) {
  if (GLOBAL_THREAD >= pairs.n_queries * n_words) return;
  for (unsigned bits = uncertain[GLOBAL_THREAD]; bits; bits &= bits - 1) {
    const int64 point = GLOBAL_THREAD % n_words * 32 + __ffs(bits) - 1;
    if (!(pairs.reduced_distance(GLOBAL_THREAD / n_words, point) <= radius)) {
      mask[GLOBAL_THREAD] ^= bits & -bits;
    }
  }
}
