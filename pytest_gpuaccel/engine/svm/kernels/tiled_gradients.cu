// As update_gradients.cu, but it computes the kernel's values from dense rows, and stores none.
// A tile's 128 terms are added in the rows' precision, and the tiles' sums in float64.
//
// A block takes 128 variables, and the changed ones a tile at a time. Blocks do not cooperate.
//
//   X          in      [n_samples][n_columns]
//   round      in      it reads the changes
//   offsets    in      [n_problems + 1], where each problem's variables begin
//   gradients  in/out  [n_variables]
#include "device/prelude.cuh"
#include "kernel_tile.cuh"
#include "round.cuh"

TILE_KERNEL tiled_gradients(
    const real* X, int64 n_columns, KernelParameters parameters, Round round,
    const int64* __restrict__ offsets, int64 blocks_per_problem, double* gradients) {
  __shared__ real changes[TILE];
  const int64 problem = blockIdx.x / blocks_per_problem, end = offsets[problem + 1];
  const int64 first = offsets[problem] + blockIdx.x % blocks_per_problem * TILE;
  const int n_changed = round.n_changed[problem];
  if (first >= end || !n_changed) return;
  const GatheredRows rows(
      X, n_columns, [&](int i) { return round.sample_of[min(first + i, end - 1)]; });
  // Of the threads that share 8 rows, the first 8 each keep one row's sum.
  const int kept_row = threadIdx.x % THREADS_ACROSS;
  double total = 0;
  for (int done = 0; done < n_changed; done += TILE) {
    const int64 place = problem * round.set_size + done;
    const int n_left = n_changed - done;
    const GatheredRows changed(
        X, n_columns, [&](int i) { return round.changed_samples[place + min(i, n_left - 1)]; });
    __syncthreads();  // the last tile's changes may still be in use
    if (threadIdx.x < TILE) {
      changes[threadIdx.x] = threadIdx.x < n_left ? round.changes[place + threadIdx.x] : 0;
    }
    real sum = 0, kept = 0;
    for_kernel_tile(rows, changed, n_columns, parameters, [&](int i, int j, float value) {
      sum = (j ? sum : 0) + changes[THREAD_ROW_B + j] * value;
      if (j < THREAD_TILE - 1) return;
#pragma unroll
      for (int flip = 1; flip < THREADS_ACROSS; flip *= 2) {
        sum += __shfl_xor_sync(FULL_MASK, sum, flip);
      }
      if (i == kept_row) kept = sum;
    });
    total += kept;
  }
  const int64 variable = first + THREAD_ROW_A + kept_row;
  if (kept_row < THREAD_TILE && variable < end) gradients[variable] += total;
}
