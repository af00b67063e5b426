// Lists each query's neighbours within its radius from a k-d tree, in two launches. Without
// `indptr` it counts them, and with it, it writes them out from indptr[query] on.
//
// A thread takes one query. Blocks do not cooperate.
//
//   radii        in   [n_queries] reduced. This and the others go by the queries' original numbers.
//   first_query  in   unless negative, the queries are the points from this one on, and each skips
//                     itself
//   counts       out  [n_queries]
//   indptr       in   [n_queries] the exclusive scan of `counts`, or null
//   sort         in   whether to list the nearest first, and not by index
//   distances    out  [sum of counts]; null if `indptr` is
//   indices      out  [sum of counts]; likewise
#include "device/prelude.cuh"
#include "heap.cuh"
#include "kd_tree.cuh"

extern "C" __global__ void tree_radius_neighbors(
    KdTreeView tree, Rows queries, const double* __restrict__ radii, int64 first_query,
    int64* counts, const int64* __restrict__ indptr, int64 sort, double* distances,
    int64* indices) {
  if (GLOBAL_THREAD >= queries.size) return;
  const int64 row = queries.order[GLOBAL_THREAD], start = indptr ? indptr[row] : 0;
  const Query query = tree.query(queries, row);
  const NeighborsHeap found{distances + start, indices + start};
  int64 count = 0;
  tree.within(query, 0, radii[row], [&](int position, double reduced) {
    const int point = tree.order[position];
    if (first_query >= 0 && point == first_query + row) return false;
    // To sort by index, that takes the distance's place for now.
    if (indptr && sort) found.set(count, reduced_to_distance(reduced, tree.power), point);
    if (indptr && !sort) found.set(count, point, position);
    ++count;
    return false;
  });
  counts[row] = count;
  if (!indptr) return;
  found.sort(count);
  for (int64 i = 0; !sort && i < count; ++i) {
    const int position = found.indices[i];
    const double reduced = tree.distance(query, position);
    found.set(i, reduced_to_distance(reduced, tree.power), tree.order[position]);
  }
}
