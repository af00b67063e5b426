// The last bit of a logarithm decides between equally good splits. CUDA's is often a bit off, where
// the host's is nearly always the nearest double, as this one is.
// With x = m 2^e and s = (m - 1) / (m + 1):  ln x = e ln 2 + 2 (s + s^3/3 + s^5/5 + ...).
// Each name that ends in `_low` is what rounding took from the value of that name.
#pragma once
#include "device/prelude.cuh"

DEVICE double nearest_log(double x) {
  constexpr double LN_2_HIGH = 0x1.62e42feep-1, LN_2_LOW = 0x1.a39ef35793c76p-33;
  int e;
  double m = frexp(x, &e);
  if (m < 0.7071) m *= 2, --e;
  const double divisor = m + 1, divisor_low = m - (divisor - 1), reciprocal = 1 / divisor;
  const double s = __dmul_rn(m - 1, reciprocal);
  const double s_low = (fma(-s, divisor, m - 1) - s * divisor_low) * reciprocal;
  const double square = __dmul_rn(s, s), cube = __dmul_rn(s, square);
  const double cube_low = fma(s, square, -cube) + s * fma(s, s, -square) + 3 * square * s_low;
  const double third = __dmul_rn(cube, 1.0 / 3);
  const double third_low = (fma(-third, 3.0, cube) + cube_low) * (1.0 / 3);
  double tail = 0;
#pragma unroll
  for (int power = 25; power > 3; power -= 2) tail = (tail + 1.0 / power) * square;
  const double series = s + third;
  const double series_low = (s - series) + third + (s_low + third_low + tail * cube);
  const double exponent_term = e * LN_2_HIGH, result = exponent_term + 2 * series;
  return result + ((exponent_term - result) + 2 * series + (2 * series_low + e * LN_2_LOW));
}

// As scikit-learn's criteria work it out.
DEVICE double log_base_2(double x) { return nearest_log(x) / 0.6931471805599453; }
