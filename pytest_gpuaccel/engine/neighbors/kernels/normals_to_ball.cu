// Moves rows of standard normal draws along their rays, so that they are uniform in the unit ball.
// A row's squared norm s is chi-squared, so its new norm is P(d / 2, s / 2)^(1 / d), where
//
//   P(a, x) = x^a e^-x / Gamma(a + 1) * sum over k of x^k / ((a + 1) ... (a + k))
//
// is the regularised lower incomplete gamma function. A thread takes one row.
//
//   rows       in/out  [n_rows][n_columns]
//   log_gamma  in      log Gamma(n_columns / 2 + 1)
#include "device/prelude.cuh"

extern "C" __global__ void normals_to_ball(
    double* rows, int64 n_rows, int64 n_columns, double log_gamma) {
  if (GLOBAL_THREAD >= n_rows) return;
  double* row = rows + GLOBAL_THREAD * n_columns;
  double square = 0;
  for (int64 i = 0; i < n_columns; ++i) square += row[i] * row[i];
  const double a = n_columns / 2.0, x = square / 2;
  double sum = 1, term = 1;
  for (double divisor = a + 1; term > 1e-17 * sum; ++divisor) {
    term *= x / divisor;
    sum += term;
  }
  // The root of x^a, over the row's norm, is the root of a half.
  const double factor = exp((log(sum) - x - log_gamma) / n_columns) * sqrt(0.5);
  for (int64 i = 0; i < n_columns; ++i) row[i] *= factor;
}
