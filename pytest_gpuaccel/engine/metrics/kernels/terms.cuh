// What each column adds to the distance between two rows, as `TERMS` in distances.py numbers them:
//
//   EUCLIDEAN      (x - y)^2
//   MANHATTAN      |x - y|
//   CHEBYSHEV      |x - y|, of which the largest is kept
//   MINKOWSKI      |x - y|^power
//   CHI2           (x - y)^2 / (x + y), or nothing where that sum is zero
//   NAN_EUCLIDEAN  (x - y)^2, or nothing where either is NaN
//
// All work on differences, so that rows far from zero lose no digits.
#pragma once
#include "device/prelude.cuh"

enum Term { EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, CHI2, NAN_EUCLIDEAN };

// Not inlined, since a tile would hold 512 copies of each.
template <class T>
__device__ __noinline__ T raised(T base, T exponent) {
  return pow(base, exponent);
}
template <class T>
__device__ __noinline__ T quotient_or_zero(T dividend, T divisor) {
  return divisor == 0 ? 0 : dividend / divisor;
}

template <class T>
DEVICE T add_term(Term term, T sum, T x, T y, T power) {
  const T difference = x - y;
  if (term == EUCLIDEAN) return sum + difference * difference;
  if (term == MANHATTAN) return sum + fabs(difference);
  if (term == CHEBYSHEV) return fmax(sum, fabs(difference));
  if (term == MINKOWSKI) return sum + raised<T>(fabs(difference), power);
  if (term == CHI2) return sum + quotient_or_zero<T>(difference * difference, x + y);
  return difference == difference ? sum + difference * difference : sum;
}

template <class T>
DEVICE T sum_to_distance(Term term, T sum, T power, bool is_squared) {
  if (term == MINKOWSKI) return raised<T>(sum, 1 / power);
  return term == EUCLIDEAN && !is_squared ? sqrt(sum) : sum;
}
