// Turns products[i][j], of row i of one matrix and row j of another, into the kernel function's
// values, in place. With `cache`, row i is chosen[i] of the same matrix: its values go to
// cache[slots[i]] as float32, as libsvm keeps them, and its value with itself to `diagonal`.
// A block takes SPAN adjacent values of one row; blocks do not cooperate.
#include "device/prelude.cuh"

constexpr int SPAN = 8 * BLOCK_THREADS;
enum Kind { LINEAR, POLY, RBF, SIGMOID };

DEVICE double whole_power(double base, int64 exponent) {
  double power = 1;
  for (; exponent > 0; exponent /= 2, base *= base)
    if (exponent % 2) power *= base;
  return power;
}

extern "C" __global__ void apply_kernel(
    double* products, int64 columns, int64 kind, double gamma, double coef0, int64 degree,
    const double* __restrict__ row_squares, const double* __restrict__ column_squares,
    const int64* __restrict__ chosen, const int64* __restrict__ slots, float* cache,
    double* diagonal) {
  const unsigned spans = (columns + SPAN - 1) / SPAN;
  const int64 i = blockIdx.x / spans, first = blockIdx.x % spans * (int64)SPAN;
  const int64 itself = cache ? chosen[i] : -1, end = min(first + SPAN, columns);
  const double square = kind == RBF ? row_squares[cache ? itself : i] : 0;
  double* row = products + i * columns;
  float* kept = cache ? cache + slots[i] * columns : nullptr;
#pragma unroll 4
  for (int64 j = first + threadIdx.x; j < end; j += BLOCK_THREADS) {
    double value = row[j];
    if (kind == POLY) value = whole_power(gamma * value + coef0, degree);
    if (kind == SIGMOID) value = tanh(gamma * value + coef0);
    if (kind == RBF) {
      // Rounding may leave it below zero. An overflow must stay NaN.
      const double distance = square + column_squares[j] - 2 * (j == itself ? square : value);
      value = exp(-gamma * (distance < 0 ? 0 : distance));
    }
    if (j == itself) diagonal[j] = value;
    if (cache)
      kept[j] = value;
    else
      row[j] = value;
  }
}
