// Makes each query whose marked points weigh enough a set of its own. The queries are the points from
// `first_own` on.
// A warp takes one query, and a lane every 32nd word of its marks.
#include "../numerics/teamwork.cuh"

extern "C" __global__ void find_cores(
    const unsigned* __restrict__ marks, count queries, count words, count first_own, count points,
    const double* __restrict__ weights, double least, int* parents) {
  const count query = THREAD / WARP, own = first_own + query;
  if (query >= queries) return;
  const auto marked = [&](count word) { return marks[query * words + word]; };
  double total = 0;
  if (weights) {
    for (count word = LANE; word < words; word += WARP)
      for (unsigned bits = marked(word); bits; bits &= bits - 1) total += weights[word * 32 + __ffs(bits) - 1];
  } else {
#pragma unroll 8
    for (count word = LANE; word < words; word += WARP) total += __popc(marked(word));
  }
  total = warp_sum(total);
  if (LANE == 0) parents[own] = total >= least ? own : points;
}
