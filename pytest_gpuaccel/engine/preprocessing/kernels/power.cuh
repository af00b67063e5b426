// What the Box-Cox and the Yeo-Johnson transforms share. Each is `exponential` of a value's
// `logarithm`, with the exponent lambda, or lambda - 2 for Yeo-Johnson's negative values.
#pragma once
#include "device/prelude.cuh"

// An exponent under this counts as zero.
constexpr double ZERO_EXPONENT = 2.220446049250313e-16;

DEVICE double logarithm(double x, bool box_cox) {
  return box_cox ? log(x) : copysign(log1p(fabs(x)), x);
}

// (exp(exponent * x) - 1) / exponent, which is x in the limit.
DEVICE double exponential(double x, double exponent) {
  return fabs(exponent) < ZERO_EXPONENT ? x : expm1(exponent * x) / exponent;
}
