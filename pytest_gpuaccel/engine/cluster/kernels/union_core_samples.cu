// Unites each query that is a core sample with the earlier core samples within eps. Later ones do
// the same when they are the queries.
//
// `threads_per_row` threads take one query, and stride over the words of its mask.
//
//   mask         in      [n_queries][n_words] a bit for each point within eps
//   first_query  in      the queries are the points from this one on
//   parents      in/out  [n_points] as in union_find.cuh, set up to the last query
#include "device/prelude.cuh"
#include "union_find.cuh"

extern "C" __global__ void union_core_samples(
    const unsigned* __restrict__ mask, int64 n_queries, int64 n_words, int64 first_query,
    int64 n_points, int64 threads_per_row, int* parents) {
  const int64 query = GLOBAL_THREAD / threads_per_row, point = first_query + query;
  if (query >= n_queries || parents[point] == n_points) return;
  int root = point;
  for (int64 word = GLOBAL_THREAD % threads_per_row; word * 32 < point; word += threads_per_row) {
    for (unsigned bits = mask[query * n_words + word]; bits; bits &= bits - 1) {
      const int neighbor = word * 32 + __ffs(bits) - 1;
      if (neighbor >= point) break;
      // A cached parent can be out of date, but is still in the same set.
      const int parent = parents[neighbor];
      if (parent != root && parent != n_points) root = union_sets(parents, root, neighbor);
    }
  }
}
