// Copies the kernel's values among a working set's members out of the cache. A block takes one
// member, members[places[block]], whose row is in slots[block], and writes its row of its problem's
// matrix, and its value with itself. A thread takes every BLOCK_THREADS-th value.
#include "device/prelude.cuh"

extern "C" __global__ void gather_members(
    const float* __restrict__ cache, int64 cache_width, const double* __restrict__ cached_diagonal,
    const int64* __restrict__ places, const int64* __restrict__ slots,
    const int64* __restrict__ members, int64 width, const int64* __restrict__ rows, float* matrices,
    double* diagonals) {
  const int64 place = places[blockIdx.x];
  const float* values = cache + slots[blockIdx.x] * cache_width;
  const int64* fellows = members + place / width * width;
  if (threadIdx.x == 0) diagonals[place] = cached_diagonal[rows[members[place]]];
#pragma unroll 4
  for (int64 t = threadIdx.x; t < width; t += BLOCK_THREADS)
    matrices[place * width + t] = fellows[t] < 0 ? 0.0f : values[rows[fellows[t]]];
}
