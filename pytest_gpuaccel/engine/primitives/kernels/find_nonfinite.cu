// Looks for a value that is infinite, or NaN unless `allow_nan`.
// A thread strides over the whole array. Blocks do not cooperate.
//   values  in   [size]
//   found   out  [1], zero before
#include "device/prelude.cuh"

extern "C" __global__ void find_nonfinite(
    const real* __restrict__ values, int64 size, int64 allow_nan, int* found) {
  const int64 stride = (int64)gridDim.x * BLOCK_THREADS;
  bool bad = false;
#pragma unroll 4
  for (int64 i = GLOBAL_THREAD; i < size; i += stride) {
    const real value = values[i];
    bad |= isinf(value) | (isnan(value) & !allow_nan);
  }
  if (bad) *found = 1;
}
