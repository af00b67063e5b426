// One of the three stages of DBSCAN on a k-d tree:
//
//   FIND_CORES     Makes each core sample a set of its own for union_find.cuh.
//   UNION          Unites each core sample with those within eps. Where all of a node's points are
//                  within eps of each other, it needs only one of them, so dense data is no slower.
//   ASSIGN_BORDERS Gives each other sample the first root among the core samples within eps.
//
// A thread takes one point.
//
//   eps          in      reduced
//   weights      in      [n_points], or null for ones
//   first_cores  in      [n_nodes] the lowest index of a core sample under each node, or n_points
//   parents      in/out  [n_points] as in union_find.cuh. For ASSIGN_BORDERS, the roots
//   border_roots out     [n_points] for ASSIGN_BORDERS
#include "device/prelude.cuh"
#include "engine/neighbors/kernels/kd_tree.cuh"
#include "union_find.cuh"

enum Stage { FIND_CORES, UNION, ASSIGN_BORDERS };

extern "C" __global__ void dbscan_tree(
    KdTreeView tree, Rows queries, double eps, const double* __restrict__ weights,
    double min_samples, int64 stage, const double* __restrict__ first_cores, int* parents,
    int* border_roots) {
  if (GLOBAL_THREAD >= queries.size) return;
  const int point = queries.order[GLOBAL_THREAD], none = tree.n_points;
  const Query query = tree.query(queries, point);
  if (stage == FIND_CORES) {
    double total = 0;
    // A later weight can be negative.
    tree.within(query, 0, eps, [&](int position, double) {
      total += weights ? weights[tree.order[position]] : 1;
      return !weights && total >= min_samples;
    });
    parents[point] = total >= min_samples ? point : none;
  } else if (stage == ASSIGN_BORDERS) {
    int root = parents[point];
    if (root == none) {
      tree.within(query, 0, eps, [&](int position, double) {
        root = min(root, parents[tree.order[position]]);
        return false;
      });
    }
    border_roots[point] = root;
  } else if (parents[point] != none) {
    const auto is_core = [&](int position, double) {
      return parents[tree.order[position]] != none;
    };
    int root = point;
    tree.search(
        query, 0,
        [&](int node, double gap) {
          if (gap > eps || first_cores[node] == none) return false;
          if (!(tree.diameter(node) <= eps)) return true;
          const int first = first_cores[node];
          root = find_root(parents, root);
          if (find_root(parents, first) != root && tree.within(query, node, eps, is_core)) {
            root = union_sets(parents, root, first);
          }
          return false;
        },
        [&](int position) {
          // A cached parent can be out of date, but is still in the same set.
          const int neighbor = tree.order[position], parent = parents[neighbor];
          if (parent != root && parent != none && tree.distance(query, position) <= eps) {
            root = union_sets(parents, root, neighbor);
          }
          return false;
        });
  }
}
