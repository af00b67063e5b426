// Joins each query that is a core with the earlier cores that it has marked. Later ones do the same
// in their turn. The queries are the points from `first_own` on.
// `lanes` threads take one query, and each every `lanes`-th word of its marks.
#include "device/prelude.cuh"
#include "forest.cuh"

extern "C" __global__ void join_cores(
    const unsigned* __restrict__ marks, int64 queries, int64 words, int64 first_own, int64 points,
    int64 lanes, int* parents) {
  const int64 query = GLOBAL_THREAD / lanes, own = first_own + query;
  if (query >= queries || parents[own] == points) return;
  int root = own;
  for (int64 word = GLOBAL_THREAD % lanes; word * 32 < own; word += lanes) {
    for (unsigned bits = marks[query * words + word]; bits; bits &= bits - 1) {
      const int point = word * 32 + __ffs(bits) - 1;
      if (point >= own) break;
      // A cached parent can be out of date, but is still in the same set.
      const int parent = parents[point];
      if (parent != root && parent != points) root = join(parents, root, point);
    }
  }
}
