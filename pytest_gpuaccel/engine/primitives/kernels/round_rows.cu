// Shifts and scales rows, rounds them to float16, and works out the bounds in half_rows.cuh. A
// value that is too small for a normal float16 becomes zero, and one that is too large the largest.
// That only makes the row's error, which is measured, greater.
//
// Four adjacent threads take one row. Blocks do not cooperate.
//
//   X       in   [n_rows][n_columns]; row i of the result is row i * stride % n_rows of it
//   origin  in   [n_columns]
//   scale   in   a power of two
//   rows    out  see HalfRows
#include "device/prelude.cuh"
#include "half_rows.cuh"

DEVICE float quad_sum(float value) {
  value += __shfl_xor_sync(FULL_MASK, value, 1);
  return value + __shfl_xor_sync(FULL_MASK, value, 2);
}

extern "C" __global__ void round_rows(
    const real* __restrict__ X, int64 n_rows, int64 n_columns, int64 stride,
    const real* __restrict__ origin, double scale, HalfRows rows) {
  const int64 row = GLOBAL_THREAD / QUAD;
  const real* x = X + row * stride % n_rows * n_columns;
  const real factor = scale;
  float squares = 0, rounded_squares = 0, errors = 0;
  for (int64 chunk = 0; chunk < rows.n_chunks; ++chunk) {
    Halves halves{};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int64 column = chunk * CHUNK_COLUMNS + QUAD_LANE * 8 + i;
      const float value =
          row < n_rows && column < n_columns ? (x[column] - origin[column]) * factor : 0;
      const float magnitude = fminf(fabsf(value), 65504);
      const unsigned bits = magnitude < 0x1p-14f ? 0 : (__float_as_uint(magnitude) + 0x1000) >> 13;
      const float rounded = __uint_as_float(bits << 13), error = fabsf(value) - rounded;
      halves.pairs[i / 2] |= (bits ? (bits - (112 << 10)) | (value < 0) << 15 : 0) << i % 2 * 16;
      squares += value * value;
      rounded_squares += rounded * rounded;
      errors += error * error;
    }
    rows.values[(chunk * rows.n_padded + row) * QUAD + QUAD_LANE] = halves;
  }
  squares = quad_sum(squares);
  rounded_squares = quad_sum(rounded_squares);
  // The margins cover this kernel's own rounding, and squares that underflow.
  errors = quad_sum(errors) * 1.02f + 1e-20f;
  if (QUAD_LANE) return;
  rows.half_squares[row] = row < n_rows ? squares / 2 : (float)INF;
  rows.sizes[row] =
      fmaxf(sqrtf(rounded_squares) * 1.01f + sqrtf(errors), sqrtf(errors) / RELATIVE_ROUNDING);
  const float floor = rounded_squares * (0.5f - rows.sum_error()) - (1 + 1 / RADIUS_SLACK) * errors;
  rows.floors[row] = fmaxf(floor, -(float)INF);  // which NaN becomes
}
