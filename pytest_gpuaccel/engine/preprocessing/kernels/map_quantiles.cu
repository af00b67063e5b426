// Maps each value to its rank among its column's quantiles, from 0 to 1, or with `inverse` back.
// Between two quantiles it interpolates, and one that repeats gets the middle of its ranks.
// With `normal`, the rank goes on through the standard normal distribution's inverse CDF.
// A thread takes one value, and leaves NaN as it is. Blocks do not cooperate.
//   X           in/out  [size], in rows of n_columns unless `columns` is given
//   columns     in      [size], the column of each value of a sparse matrix, or null
//   quantiles   in      [n_columns][n_quantiles], ascending
//   references  in      [n_quantiles], their ranks
#include "device/prelude.cuh"

// How near to an end a value counts as that end, for the normal distribution.
constexpr double NEAR_END = 1e-7;
// The standard normal quantile of 1 - (NEAR_END - 2^-52), and the negated one of NEAR_END - 2^-52.
constexpr double HIGHEST = 5.19933758270342, LOWEST = -5.199337582605575;

// How many of the ascending `points` are under `x`, or with `or_equal` at most `x`.
DEVICE int count_under(const double* points, int n, double x, bool or_equal) {
  int low = 0;
  for (int high = n; low < high;) {
    const int middle = (low + high) / 2;
    if (points[middle] < x || (or_equal && points[middle] == x))
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// The piecewise linear function through the points (`from`, `to`), which is flat beyond them.
DEVICE double interpolate(const double* from, const double* to, int n, double x) {
  const int left = count_under(from, n, x, true) - 1;
  if (left < 0) return to[0];
  if (from[left] == x) return (to[left] + to[count_under(from, left, x, false)]) / 2;
  if (left == n - 1) return to[left];
  return (to[left + 1] - to[left]) / (from[left + 1] - from[left]) * (x - from[left]) + to[left];
}

extern "C" __global__ void map_quantiles(
    real* X, int64 size, int64 n_columns, const int* __restrict__ columns,
    const double* __restrict__ quantiles, const double* __restrict__ references, int64 n_quantiles,
    int64 normal, int64 inverse) {
  if (GLOBAL_THREAD >= size) return;
  const real x = X[GLOBAL_THREAD];
  if (isnan(x)) return;
  quantiles += (columns ? columns[GLOBAL_THREAD] : GLOBAL_THREAD % n_columns) * n_quantiles;
  const double least = quantiles[0], most = quantiles[n_quantiles - 1];
  if (inverse) {
    const double rank = normal ? erfc(x * -0.7071067811865476) / 2 : x;
    const bool is_least = normal ? rank - NEAR_END < 0 : rank == 0;
    const bool is_most = normal ? rank + NEAR_END > 1 : rank == 1;
    X[GLOBAL_THREAD] = is_least  ? least
                       : is_most ? most
                                 : interpolate(references, quantiles, n_quantiles, rank);
    return;
  }
  // scikit-learn finds the ends, and holds the rank, in the input's precision.
  const bool is_least = normal ? x - (real)NEAR_END < least : x == least;
  const bool is_most = normal ? x + (real)NEAR_END > most : x == most;
  const real rank = is_least  ? 0
                    : is_most ? 1
                    : isnan(least) && n_quantiles > 1
                        ? NOT_A_NUMBER
                        : interpolate(quantiles, references, n_quantiles, x);
  X[GLOBAL_THREAD] =
      normal && !isnan(rank) ? fmin(fmax(normcdfinv((double)rank), LOWEST), HIGHEST) : rank;
}
