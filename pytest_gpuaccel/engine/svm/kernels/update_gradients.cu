// Adds to every gradient what the changes of its problem's members do to it. Problem p has the
// changes from firsts[p] to firsts[p + 1]: each is changes[places[i]], and its row of the kernel
// matrix is in slots[i]. A thread takes one variable, and `blocks` blocks one problem.
#include "device/prelude.cuh"

extern "C" __global__ void update_gradients(
    const float* __restrict__ cache, int64 cache_width, const int64* __restrict__ places,
    const int64* __restrict__ slots, const int64* __restrict__ firsts,
    const double* __restrict__ changes, const int64* __restrict__ starts, int64 blocks,
    const int64* __restrict__ rows, double* gradients) {
  const int64 problem = blockIdx.x / blocks;
  const int64 t = starts[problem] + blockIdx.x % blocks * BLOCK_THREADS + threadIdx.x;
  if (t >= starts[problem + 1]) return;
  const float* column = cache + rows[t];
  const int64 end = firsts[problem + 1];
  double sum = 0;
#pragma unroll 16
  for (int64 i = firsts[problem]; i < end; ++i)
    sum += changes[places[i]] * column[slots[i] * cache_width];
  gradients[t] += sum;
}
