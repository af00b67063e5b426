// The similarity of two embedded points: Student's t kernel, with v degrees of freedom.
//
//   w_ij = (1 + |y_i - y_j|^2 / v)^(-(v + 1) / 2),  v = max(N_COMPONENTS - 1, 1)
//
// VARIANT is one less than the number of components.
#pragma once
#include "device/prelude.cuh"

constexpr int N_COMPONENTS = VARIANT + 1, DEGREES_OF_FREEDOM = N_COMPONENTS == 3 ? 2 : 1;

// A position or a force in the embedding.
struct alignas(N_COMPONENTS == 2 ? 2 * sizeof(real) : sizeof(real)) Vector {
  real at[N_COMPONENTS];
};

// For floats, one instruction each, good to two units in the last place.
DEVICE float reciprocal(float x) { return __fdividef(1, x); }
DEVICE double reciprocal(double x) { return 1 / x; }
DEVICE float reciprocal_sqrt(float x) { return rsqrtf(x); }
DEVICE double reciprocal_sqrt(double x) { return 1 / sqrt(x); }

// Returns w, and sets `difference` to a - b.
DEVICE real student_t(const Vector& a, const Vector& b, Vector& difference) {
  real sum = DEGREES_OF_FREEDOM;
#pragma unroll
  for (int d = 0; d < N_COMPONENTS; ++d) {
    difference.at[d] = a.at[d] - b.at[d];
    sum += difference.at[d] * difference.at[d];
  }
  if (DEGREES_OF_FREEDOM == 1) return reciprocal(sum);
  const real root = reciprocal_sqrt(sum / DEGREES_OF_FREEDOM);
  return root * root * root;
}
