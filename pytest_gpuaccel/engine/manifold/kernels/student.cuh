// How alike two embedded points are: Student's t, with one degree of freedom, or two in three
// dimensions. VARIANT is one less than the dimensions.
#pragma once
#include "device/prelude.cuh"

constexpr int DIMENSIONS = VARIANT + 1, FREEDOM = DIMENSIONS == 3 ? 2 : 1;

struct alignas(DIMENSIONS == 2 ? 2 * sizeof(real) : sizeof(real)) Place {
  real at[DIMENSIONS];
};

// For floats, one instruction each, good to two units in the last place.
DEVICE float inverse(float x) { return __fdividef(1, x); }
DEVICE double inverse(double x) { return 1 / x; }
DEVICE float inverse_root(float x) { return rsqrtf(x); }
DEVICE double inverse_root(double x) { return 1 / sqrt(x); }

DEVICE real likeness(const Place& a, const Place& b, Place& gap) {
  real spread = FREEDOM;
#pragma unroll
  for (int d = 0; d < DIMENSIONS; ++d)
    gap.at[d] = a.at[d] - b.at[d], spread += gap.at[d] * gap.at[d];
  if (FREEDOM == 1) return inverse(spread);
  const real root = inverse_root(spread / FREEDOM);
  return root * root * root;
}
