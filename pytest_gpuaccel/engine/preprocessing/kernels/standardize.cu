// X = (X - mean) / scale, rounded to X's precision after each step, as NumPy does in place.
// VARIANT is 1 where `mean` and `scale` are float64, and 0 where they have X's precision.
// A thread strides over the values. Blocks do not cooperate.
//   X            in/out  [size], in rows of n_columns
//   mean, scale  in      [n_columns]; either may be null
#include "device/prelude.cuh"

#if VARIANT
typedef double Parameter;
#else
typedef real Parameter;
#endif

extern "C" __global__ void standardize(
    real* X, int64 size, int64 n_columns, const Parameter* __restrict__ mean,
    const Parameter* __restrict__ scale) {
  const int64 stride = (int64)gridDim.x * BLOCK_THREADS, step = stride % n_columns;
  int64 column = GLOBAL_THREAD % n_columns;
#pragma unroll 4
  for (int64 i = GLOBAL_THREAD; i < size; i += stride) {
    real value = X[i];
    if (mean) value = value - mean[column];
    if (scale) value = value / scale[column];
    X[i] = value;
    column += column + step < n_columns ? step : step - n_columns;
  }
}
