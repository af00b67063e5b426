// Makes each query whose marked points weigh enough a set of its own. The queries are the points
// from `first_own` on. A warp takes one query, and a lane every 32nd word of its marks.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

extern "C" __global__ void find_cores(
    const unsigned* __restrict__ marks, int64 queries, int64 words, int64 first_own, int64 points,
    const double* __restrict__ weights, double least, int* parents) {
  const int64 query = GLOBAL_THREAD / WARP_SIZE, own = first_own + query;
  if (query >= queries) return;
  const auto marked = [&](int64 word) { return marks[query * words + word]; };
  double total = 0;
  if (weights) {
    for (int64 word = LANE; word < words; word += WARP_SIZE)
      for (unsigned bits = marked(word); bits; bits &= bits - 1)
        total += weights[word * 32 + __ffs(bits) - 1];
  } else {
#pragma unroll 8
    for (int64 word = LANE; word < words; word += WARP_SIZE) total += __popc(marked(word));
  }
  total = warp_sum(total);
  if (LANE == 0) parents[own] = total >= least ? own : points;
}
