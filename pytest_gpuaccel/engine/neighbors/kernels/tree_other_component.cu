// A step of Boruvka's algorithm from a k-d tree: each point's nearest in another component, by the
// mutual reachability max(d(a, b), core(a), core(b)), and then by index.
//
// Only a component's lightest edges count. So its points share the least weight found so far, and a
// point whose own edge is heavier than that can report a heavier one still, or infinity.
//
// A thread takes one point.
//
//   labels         in      [n_points] in the tree's order
//   least, most    in      [n_nodes] the extremes of the labels under each node
//   lightest       in/out  [n_components] infinity before. They are doubles, whose bits order so.
//   weights        out     [n_points] by the original numbers
//   indices        out     likewise
#include "device/prelude.cuh"
#include "kd_tree.cuh"

struct PointLabels {
  double component, core_distance, index;
};

extern "C" __global__ void tree_other_component(
    KdTreeView tree, Rows queries, const PointLabels* __restrict__ labels,
    const PointLabels* __restrict__ least, const PointLabels* __restrict__ most,
    int64 first_position, int64* lightest, double* weights, int64* indices) {
  if (GLOBAL_THREAD >= queries.size) return;
  const int64 row = queries.order[GLOBAL_THREAD];
  const Query query = tree.query(queries, row);
  const PointLabels own = labels[first_position + GLOBAL_THREAD];
  int64* shared = lightest + (int64)own.component;
  double weight = INF, index = tree.n_points;
  const auto can_win = [&](double reduced, const PointLabels& other) {
    const double bound = fmax(reduced, fmax(own.core_distance, other.core_distance));
    return (bound < weight || (bound == weight && other.index < index)) &&
           bound <= __longlong_as_double(*(volatile int64*)shared);
  };
  tree.search(
      query, 0,
      [&](int node, double gap) {
        const bool is_own =
            least[node].component == own.component && most[node].component == own.component;
        return !is_own && can_win(gap, least[node]);
      },
      [&](int position) {
        const PointLabels other = labels[position];
        if (other.component == own.component) return false;
        const double reduced = tree.distance(query, position);
        if (can_win(reduced, other)) {
          weight = fmax(reduced, fmax(own.core_distance, other.core_distance));
          index = other.index;
          atomicMin(shared, __double_as_longlong(weight));
        }
        return false;
      });
  weights[row] = weight < INF ? reduced_to_distance(weight, tree.power) : INF;
  indices[row] = index;
}
