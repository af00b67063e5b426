// The leaf of a k-d tree that each query reaches by its nearer children. Sorted by that, adjacent
// queries search nearly the same nodes. A thread takes one query. Blocks do not cooperate.
//
//   queries  in   with no `order`
//   leaves   out  [queries.size]
#include "device/prelude.cuh"
#include "kd_tree.cuh"

extern "C" __global__ void nearest_leaves(KdTreeView tree, Rows queries, int* leaves) {
  if (GLOBAL_THREAD >= queries.size) return;
  const Query query = tree.query(queries, GLOBAL_THREAD);
  int node = 0;
  while (node < tree.n_leaves - 1) {
    node = 2 * node + 1;
    node += tree.box_distance(query, node + 1) < tree.box_distance(query, node);
  }
  leaves[GLOBAL_THREAD] = node;
}
