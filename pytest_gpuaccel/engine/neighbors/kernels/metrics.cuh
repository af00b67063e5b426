// A reduced distance orders pairs as the distance does, and needs no root. VARIANT is the metric.
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"

enum Metric { EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE, PRECOMPUTED };
constexpr Metric METRIC = Metric(VARIANT);

// Points are visited `stride` apart, round and round, so that sorted data acts as if shuffled.
DEVICE int64 point_at(int64 turn, int64 stride, int64 points) { return turn * stride % points; }

// In doubles, column by column and unfused, as scikit-learn does, so that near ties fall alike.
struct Measure {
  double power, sum = 0, a_squares = 0, b_squares = 0;

  DEVICE void add(double x, double y) {
    const double gap = fabs(x - y);
    if (METRIC == EUCLIDEAN) sum += __dmul_rn(gap, gap);
    if (METRIC == MANHATTAN) sum += gap;
    if (METRIC == CHEBYSHEV) sum = fmax(sum, gap);
    if (METRIC == MINKOWSKI) sum += pow(gap, power);
    if (METRIC == COSINE) sum += x * y, a_squares += x * x, b_squares += y * y;
  }

  DEVICE double reduced() const {
    // Under `assume_finite`, NaN gets this far. It must still order, or a heap would never fill.
    if (METRIC != COSINE) return fmin(sum, INF);
    if (sum == 0) return 1;  // also where a row is all zeros
    // One root leaves a row at exactly 0 from itself; two cannot overflow.
    const double both = a_squares * b_squares;
    const double lengths = both > 0 && both < INF ? sqrt(both) : sqrt(a_squares) * sqrt(b_squares);
    return fmin(fmax(1 - sum / lengths, 0.0), 2.0);
  }
};

struct Pairs {
  MatrixView<real> queries, points;
  double power;
  // Query i is at no distance from point `diagonal + i`, even as a row of zeros; or this is
  // negative.
  int64 diagonal;

  DEVICE double reduced_distance(int64 query, int64 point) const {
    if (METRIC == COSINE && diagonal >= 0 && point == diagonal + query) return 0;
    const RowView<real> a = queries.row(query);
    // A point that a sparse row of distances leaves out is out of reach.
    if (METRIC == PRECOMPUTED) return fmin((double)a.at(point, INF), INF);
    const RowView<real> b = points.row(point);
    Measure measure{power};
    if (a.is_dense && b.is_dense) {
#pragma unroll 4
      for (int i = 0; i < a.size; ++i) measure.add(a.values[i], b.values[i]);
      return measure.reduced();
    }
    for (int i = 0, j = 0; i < a.size || j < b.size;) {
      const bool in_a = j == b.size || (i < a.size && a.column(i) <= b.column(j));
      const bool in_b = i == a.size || (j < b.size && b.column(j) <= a.column(i));
      measure.add(in_a ? a.values[i] : 0, in_b ? b.values[j] : 0);
      i += in_a, j += in_b;
    }
    return measure.reduced();
  }
};

// What `Search._launch` passes to a kernel, and the `Pairs` made of it.
#define PAIRS_PARAMETERS                                                                          \
  const real *queries, const int *query_columns, const int64 *query_starts, int64 query_count,    \
      const real *points, const int *point_columns, const int64 *point_starts, int64 point_count, \
      int64 columns, double power, int64 diagonal
#define PAIRS                                       \
  {{queries, query_columns, query_starts, columns}, \
   {points, point_columns, point_starts, columns},  \
   power,                                           \
   diagonal}

DEVICE double full_distance(double reduced, double power) {
  return METRIC == EUCLIDEAN   ? sqrt(reduced)
         : METRIC == MINKOWSKI ? pow(reduced, 1 / power)
                               : reduced;
}
