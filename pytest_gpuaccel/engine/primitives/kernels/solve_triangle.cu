// Solves T x = b, or with `is_transposed` T' x = b. T is the part of a lower triangular matrix that
// begins at row and column `first`, and has `width` rows: BLOCK_THREADS, or as many as are left.
//
// A block takes one right-hand side, and a thread one unknown. The warps solve for theirs in turn,
// and after each the others subtract those from their own equations.
//
//   factor    in   [size][size], lower triangular
//   right     in   [n_targets][width]
//   solution  out  [n_targets][size], of which it writes `width` columns from `first` on
#include "device/prelude.cuh"

extern "C" __global__ void solve_triangle(
    const real* __restrict__ factor, int64 size, int64 first, int64 is_transposed,
    const real* __restrict__ right, real* solution) {
  __shared__ real solved[BLOCK_THREADS];
  const int width = min(size - first, (int64)BLOCK_THREADS), own = threadIdx.x;
  const bool is_used = own < width;
  // T' is lower triangular too, with the unknowns numbered from the last.
  const int place = is_transposed ? width - 1 - own : own;
  const real* triangle = factor + first * (size + 1);
  const auto entry = [&](int other) {
    return is_transposed ? triangle[(width - 1 - other) * size + place]
                         : triangle[place * size + other];
  };
  const real inverse = is_used ? 1 / entry(own) : 0;
  real rest = is_used ? right[blockIdx.x * (int64)width + place] : 0;

  for (int done = 0; done < width; done += WARP_SIZE) {
    real entries[WARP_SIZE];
#pragma unroll
    for (int i = 0; i < WARP_SIZE; ++i)
      entries[i] = is_used && done + i < own ? entry(done + i) : 0;
    if (own - LANE == done) {
#pragma unroll
      for (int i = 0; i < WARP_SIZE; ++i)
        rest -= entries[i] * __shfl_sync(FULL_MASK, rest * inverse, i);
      solved[own] = rest * inverse;
    }
    __syncthreads();
    if (own - LANE > done) {
#pragma unroll
      for (int i = 0; i < WARP_SIZE; ++i) rest -= entries[i] * solved[done + i];
    }
  }
  if (is_used) solution[blockIdx.x * size + first + place] = solved[own];
}
