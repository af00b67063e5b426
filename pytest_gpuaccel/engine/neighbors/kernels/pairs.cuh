// Queries and points in the input's precision, dense or sparse, and their distances in float64.
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "metrics.cuh"

// The pairs of a query and a point that one launch works on.
struct Pairs {
  MatrixView<real> queries, points;
  int64 n_queries, n_points;
  // Minkowski's p.
  double power;
  // Unless this is negative, query i is at distance 0 from point `diagonal + i`, even if it is a
  // row of zeros.
  int64 diagonal;

  DEVICE double reduced_distance(int64 query, int64 point) const {
    if (METRIC == COSINE && diagonal >= 0 && point == diagonal + query) return 0;
    const RowView<real> x = queries.row(query);
    // A point that a sparse row of distances leaves out is infinitely far.
    if (METRIC == PRECOMPUTED) return fmin((double)x.at(point, INF), INF);
    const RowView<real> y = points.row(point);
    if (x.is_dense && y.is_dense) return dense_distance(x.values, y.values, x.size, power);
    DistanceAccumulator distance{power};
    for (int i = 0, j = 0; i < x.size || j < y.size;) {
      const bool in_x = j == y.size || (i < x.size && x.column(i) <= y.column(j));
      const bool in_y = i == x.size || (j < y.size && y.column(j) <= x.column(i));
      distance.add(in_x ? x.values[i] : 0, in_y ? y.values[j] : 0);
      i += in_x;
      j += in_y;
    }
    return distance.reduced();
  }
};
