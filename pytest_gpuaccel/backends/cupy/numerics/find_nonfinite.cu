// Sets *found where any value is infinite, or NaN unless NaN is allowed.
// A thread strides over the whole array; blocks do not cooperate.
extern "C" __global__ void find_nonfinite(
    const real* __restrict__ values, count size, count allow_nan, int* found) {
  const count stride = (count)gridDim.x * BLOCK_THREADS;
  bool bad = false;
#pragma unroll 4
  for (count i = THREAD; i < size; i += stride) {
    const real value = values[i];
    bad |= isinf(value) | (isnan(value) & !allow_nan);
  }
  if (bad) *found = 1;
}
