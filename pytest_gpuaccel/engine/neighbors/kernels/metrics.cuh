// Distances in float64. VARIANT is the metric. As in scikit-learn, a reduced distance orders pairs
// as the distance does, and needs no root:
//
//   EUCLIDEAN    sum_i (x_i - y_i)^2
//   MANHATTAN    sum_i |x_i - y_i|
//   CHEBYSHEV    max_i |x_i - y_i|
//   MINKOWSKI    sum_i |x_i - y_i|^power
//   COSINE       1 - x . y / (|x| |y|)
//   PRECOMPUTED  x[index of y], where each query is a row of its distances to the points
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"

enum Metric { EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE, PRECOMPUTED };
constexpr Metric METRIC = Metric(VARIANT);

// It adds column by column and unfused, as scikit-learn does, so that near ties fall alike.
struct DistanceAccumulator {
  double power, sum = 0, x_squares = 0, y_squares = 0;

  DEVICE void add(double x, double y) {
    const double difference = fabs(x - y);
    if (METRIC == EUCLIDEAN) sum += __dmul_rn(difference, difference);
    if (METRIC == MANHATTAN) sum += difference;
    if (METRIC == CHEBYSHEV) sum = fmax(sum, difference);
    if (METRIC == MINKOWSKI) sum += pow(difference, power);
    if (METRIC == COSINE) {
      sum += x * y;
      x_squares += x * x;
      y_squares += y * y;
    }
  }

  DEVICE double reduced() const {
    // Under `assume_finite`, NaN gets this far. It must still order, or a heap would never fill.
    if (METRIC != COSINE) return fmin(sum, INF);
    if (sum == 0) return 1;  // also where a row is all zeros
    // One root leaves a row at exactly 0 from itself; two cannot overflow.
    const double both = x_squares * y_squares;
    const double norms = both > 0 && both < INF ? sqrt(both) : sqrt(x_squares) * sqrt(y_squares);
    return fmin(fmax(1 - sum / norms, 0.0), 2.0);
  }
};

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
    DistanceAccumulator distance{power};
    if (x.is_dense && y.is_dense) {
#pragma unroll 4
      for (int i = 0; i < x.size; ++i) distance.add(x.values[i], y.values[i]);
      return distance.reduced();
    }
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

DEVICE double reduced_to_distance(double reduced, double power) {
  return METRIC == EUCLIDEAN   ? sqrt(reduced)
         : METRIC == MINKOWSKI ? pow(reduced, 1 / power)
                               : reduced;
}
