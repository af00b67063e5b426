// Runs steps of Prim's algorithm on several connected graphs, each step in time that grows as the
// logarithm of the graph's size. A node is a point or a set of points, and an arc leads to one
// point of a node. A step takes the lightest arc to a new node, and of those the one to the lowest
// point.
//
// A tournament tree finds that arc: level 0 has the best arc so far to each node, and each level
// above it the best of every 32 below. One warp takes a graph, with a lane for each arc, for each
// level that a better arc climbs, and for each entrant of a match that is played again.
//
//   graphs               in      see Graphs
//   first_step, n_steps  in      which of each graph's steps to run
//   tournaments          in/out  [n_nodes + n_nodes / 31 + MAX_LEVELS * n_graphs]; step 0 fills it
//   taken                in/out  [n_nodes] each graph's arcs in order. The caller sets its first
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

constexpr int LEVEL_BITS = 5, MAX_LEVELS = 7, NO_POINT = 0x7fffffff;

struct Graphs {
  int64 n_graphs;
  // [n_graphs + 1] Where each graph's nodes begin.
  const int64* offsets;
  // [n_nodes] Where each node's arcs begin and end.
  const int64* begins;
  const int64* ends;
  // [n_arcs] Each arc's weight, point and node. One to another graph's node is passed over.
  const double* weights;
  const int* points;
  const int* nodes;
};

struct alignas(16) Arc {
  // At level 0, NaN once the node is in the tree.
  double weight;
  int point, node;

  DEVICE bool is_before(const Arc& other) const {
    return weight < other.weight || (weight == other.weight && point < other.point);
  }
  DEVICE Arc of_lane(int lane) const {
    return {__shfl_sync(FULL_MASK, weight, lane), __shfl_sync(FULL_MASK, point, lane),
            __shfl_sync(FULL_MASK, node, lane)};
  }
  DEVICE Arc best_of_warp() const {
    const double least = -warp_max(-weight);
    const unsigned rank = weight == least ? ~(unsigned)point : 0u;
    return of_lane(__ffs(__ballot_sync(FULL_MASK, rank == warp_max(rank))) - 1);
  }
};

extern "C" __global__ void prim_mst_sparse(
    Graphs graphs, int64 first_step, int64 n_steps, Arc* tournaments, Arc* taken) {
  const int64 graph = GLOBAL_THREAD / WARP_SIZE;
  if (graph >= graphs.n_graphs) return;
  const int first_node = graphs.offsets[graph], n_nodes = graphs.offsets[graph + 1] - first_node;
  const int last_step = min(first_step + n_steps, (int64)n_nodes - 1);
  if (first_step >= last_step) return;
  Arc* tournament = tournaments + first_node + first_node / (WARP_SIZE - 1) + MAX_LEVELS * graph;
  taken += first_node;
  const Arc none{INF, NO_POINT, 0};
  const auto level_size = [&](int level) { return ((n_nodes - 1) >> LEVEL_BITS * level) + 1; };
  // The last level is the one match whose winner is taken. Lane l holds where level l begins.
  int n_levels = 0, own_start = 0, size = 0;
  do {
    if (LANE == n_levels) own_start = size;
    size += level_size(n_levels);
  } while (level_size(n_levels++) > WARP_SIZE);
  for (int i = LANE; first_step == 0 && i < size; i += WARP_SIZE) tournament[i] = none;
  __syncwarp();

  int node = taken[first_step].node;
  for (int step = first_step; step < last_step; ++step) {
    const int64 begin = graphs.begins[node], end = graphs.ends[node];
    const int place = node - first_node;
    if (LANE == 0) tournament[place].weight = NOT_A_NUMBER;
    __syncwarp();
    for (int64 i = begin + LANE; i - LANE < end; i += WARP_SIZE) {
      const int64 at = min(i, end - 1);
      const Arc arc{graphs.weights[at], graphs.points[at], graphs.nodes[at]};
      const unsigned target = arc.node - first_node;
      const bool is_better = i < end && target < n_nodes && arc.is_before(tournament[target]);
      for (unsigned lanes = __ballot_sync(FULL_MASK, is_better); lanes; lanes &= lanes - 1) {
        const Arc better = arc.of_lane(__ffs(lanes) - 1);
        if (LANE >= n_levels) continue;
        Arc& held = tournament[own_start + ((better.node - first_node) >> LEVEL_BITS * LANE)];
        if (better.is_before(held)) held = better;
      }
      __syncwarp();
    }
    Arc best = none;
    for (int level = 0, start = 0; level < n_levels; start += level_size(level++)) {
      const int own = place >> LEVEL_BITS * level, entrant = own / WARP_SIZE * WARP_SIZE + LANE;
      // The winner of the match below is in `best`, so its place need not be read back.
      if (level && entrant == own) {
        tournament[start + own] = best;
      } else if (entrant < level_size(level)) {
        best = tournament[start + entrant];
      }
      if (best.weight != best.weight) best = none;
      best = best.best_of_warp();
    }
    if (best.point == NO_POINT) return;
    node = best.node;
    if (LANE == 0) taken[step + 1] = best;
  }
}
