// Searching the k-d tree of kd_tree.py. Node i has the children 2 i + 1 and 2 i + 2.
//
// A box's distance comes from the same operations as a point's, each of which rounds monotonically.
// So it is never more than that of a point inside, and a search finds just what brute force does.
// For HAVERSINE the boxes hold unit vectors, where the reduced distance is a chord's square over 4.
#pragma once
#include "device/prelude.cuh"
#include "metrics.cuh"

constexpr int MAX_LEVELS = 32;
// What `pow` and the sphere's sines can be off by, as a share and in all.
constexpr double SLACK = METRIC == MINKOWSKI || METRIC == HAVERSINE ? 1e-12 : 0;
constexpr double FLOOR = METRIC == HAVERSINE ? 1e-15 : 0;

// Rows as the metric reads them, and as the boxes do. They differ only for HAVERSINE.
struct Rows {
  const double* values;
  const double* coordinates;
  // The original number of each, in the order in which threads should take them.
  const int* order;
  int64 size;
};

struct Query {
  const double* values;
  const double* coordinates;
};

struct KdTreeView {
  // [n_points][width] in the tree's order, and the original number of each.
  const double* points;
  const int* order;
  // [n_leaves + 1] Where each leaf's points begin.
  const int* starts;
  // [n_nodes][n_coordinates]
  const double* lows;
  const double* highs;
  int64 n_points, n_leaves, width, n_coordinates;
  double power;

  DEVICE Query query(const Rows& rows, int64 row) const {
    return {rows.values + row * width, rows.coordinates + row * n_coordinates};
  }

  DEVICE double distance(const Query& query, int position) const {
    return dense_distance(query.values, points + position * width, width, power);
  }

  // At most the reduced distance to any of the node's points.
  DEVICE double box_distance(const Query& query, int node) const {
    const double *low = lows + node * n_coordinates, *high = highs + node * n_coordinates;
    const double gap = across([&](int i) {
      const double x = query.coordinates[i];
      return fmax(fmax(low[i] - x, x - high[i]), 0.0);
    });
    return fmax(gap * (1 - SLACK) - FLOOR, 0.0);
  }

  // At least the reduced distance between any two of them.
  DEVICE double diameter(int node) const {
    const double *low = lows + node * n_coordinates, *high = highs + node * n_coordinates;
    return across([&](int i) { return high[i] - low[i]; }) * (1 + SLACK) + FLOOR;
  }

  template <class Difference>
  DEVICE double across(Difference difference) const {
    DistanceAccumulator total{power};
    for (int i = 0; i < n_coordinates; ++i) {
      const double each = difference(i);
      if (METRIC == HAVERSINE) total.sum += each * each / 4;
      if (METRIC != HAVERSINE) total.add(each, 0);
    }
    return total.reduced();
  }

  // Goes through the nodes under `node` for which `is_wanted(node, box distance)`, nearer child
  // first, and calls `visit(position)` for the points of each such leaf. It stops, and returns
  // true, when a visit does.
  template <class IsWanted, class Visit>
  DEVICE bool search(const Query& query, int node, IsWanted is_wanted, Visit visit) const {
    int nodes[MAX_LEVELS];
    double gaps[MAX_LEVELS];
    const int first_leaf = n_leaves - 1;
    double gap = box_distance(query, node);
    for (int depth = 0;;) {
      // Threads meet again at their leaves, where most of the work is.
      for (bool is_open; !(is_open = is_wanted(node, gap)) || node < first_leaf;) {
        if (is_open) {
          const int left = 2 * node + 1;
          const double left_gap = box_distance(query, left),
                       right_gap = box_distance(query, left + 1);
          const bool is_right_first = right_gap < left_gap;
          nodes[depth] = left + !is_right_first;
          gaps[depth++] = is_right_first ? left_gap : right_gap;
          node = left + is_right_first;
          gap = is_right_first ? right_gap : left_gap;
        } else if (depth) {
          node = nodes[--depth];
          gap = gaps[depth];
        } else {
          return false;
        }
      }
      const int end = starts[node - first_leaf + 1];
      for (int position = starts[node - first_leaf]; position < end; ++position) {
        if (visit(position)) return true;
      }
      if (!depth) return false;
      node = nodes[--depth];
      gap = gaps[depth];
    }
  }

  // Calls `visit(position, reduced distance)` for each point under `node` within a reduced radius.
  template <class Visit>
  DEVICE bool within(const Query& query, int node, double radius, Visit visit) const {
    return search(
        query, node, [&](int, double gap) { return gap <= radius; },
        [&](int position) {
          const double reduced = distance(query, position);
          return reduced <= radius && visit(position, reduced);
        });
  }
};
