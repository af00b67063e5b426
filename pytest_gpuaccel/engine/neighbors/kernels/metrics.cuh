// Distances in float64. VARIANT is the metric. As in scikit-learn, a reduced distance orders pairs
// as the distance does, and needs no root:
//
//   EUCLIDEAN    sum_i (x_i - y_i)^2
//   MANHATTAN    sum_i |x_i - y_i|
//   CHEBYSHEV    max_i |x_i - y_i|
//   MINKOWSKI    sum_i |x_i - y_i|^power
//   COSINE       1 - x . y / (|x| |y|)
//   HAVERSINE    sin^2((x_0 - y_0) / 2) + cos(x_0) cos(y_0) sin^2((x_1 - y_1) / 2), of dense rows
//   PRECOMPUTED  x[index of y], where each query is a row of its distances to the points
#pragma once
#include "device/prelude.cuh"

enum Metric { EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, HAVERSINE, COSINE, PRECOMPUTED };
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

template <class T>
DEVICE double dense_distance(const T* x, const T* y, int width, double power) {
  if (METRIC == HAVERSINE) {
    const double north = sin(0.5 * ((double)x[0] - y[0])), east = sin(0.5 * ((double)x[1] - y[1]));
    const double parallels = cos((double)x[0]) * cos((double)y[0]);
    // As in `reduced`, NaN must order. A latitude past a pole can round to less than zero.
    return fmax(fmin(__dmul_rn(north, north) + __dmul_rn(parallels * east, east), INF), 0.0);
  }
  DistanceAccumulator distance{power};
#pragma unroll 4
  for (int i = 0; i < width; ++i) distance.add(x[i], y[i]);
  return distance.reduced();
}

DEVICE double reduced_to_distance(double reduced, double power) {
  if (METRIC == HAVERSINE) return 2 * asin(sqrt(fmin(reduced, 1.0)));
  return METRIC == EUCLIDEAN   ? sqrt(reduced)
         : METRIC == MINKOWSKI ? pow(reduced, 1 / power)
                               : reduced;
}
