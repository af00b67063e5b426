// A reduced distance orders pairs as the distance does, and needs no root. VARIANT is the metric.
enum Metric { EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE };
constexpr Metric METRIC = Metric(VARIANT);

// Points are visited `stride` apart, round and round, so that sorted data acts as if shuffled.
DEVICE count point_at(count turn, count stride, count points) { return turn * stride % points; }

// In doubles, column by column and unfused, as scikit-learn does, so that near ties fall alike.
DEVICE double reduced_distance(const real* a, const real* b, count columns, double power) {
  double sum = 0, a_squares = 0, b_squares = 0;
#pragma unroll 4
  for (count column = 0; column < columns; ++column) {
    const double x = a[column], y = b[column], gap = fabs(x - y);
    if (METRIC == EUCLIDEAN) sum += __dmul_rn(gap, gap);
    if (METRIC == MANHATTAN) sum += gap;
    if (METRIC == CHEBYSHEV) sum = fmax(sum, gap);
    if (METRIC == MINKOWSKI) sum += pow(gap, power);
    if (METRIC == COSINE) sum += x * y, a_squares += x * x, b_squares += y * y;
  }
  // Under `assume_finite`, NaN gets this far. It must still order, or a heap would never fill.
  if (METRIC != COSINE) return fmin(sum, INFINITE);
  if (sum == 0) return 1;  // also where a row is all zeros
  // One root leaves a row at exactly 0 from itself; two cannot overflow.
  const double both = a_squares * b_squares;
  const double lengths = both > 0 && both < INFINITE ? sqrt(both) : sqrt(a_squares) * sqrt(b_squares);
  return fmin(fmax(1 - sum / lengths, 0.0), 2.0);
}

DEVICE double full_distance(double reduced, double power) {
  return METRIC == EUCLIDEAN ? sqrt(reduced) : METRIC == MINKOWSKI ? pow(reduced, 1 / power) : reduced;
}
