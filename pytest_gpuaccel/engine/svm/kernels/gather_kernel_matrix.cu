// Copies rows of the working sets' kernel matrices out of the kernel cache. A block takes the
// variable at positions[block] of `working_sets`, and writes its row of its problem's matrix and
// its value with itself. A thread takes every BLOCK_THREADS-th value. Blocks do not cooperate.
//
//   cache            in   [n_slots][n_samples]
//   cached_diagonal  in   [n_samples]
//   positions        in   [blocks]
//   slots            in   [blocks], the row of the cache that holds each one's sample
//   working_sets     in   [n_problems][set_size], variables' numbers, or -1
//   sample_of        in   [n_variables]
//   matrices         out  [n_problems][set_size][set_size]
//   diagonals        out  [n_problems][set_size]
#include "device/prelude.cuh"

extern "C" __global__ void gather_kernel_matrix(
    const float* __restrict__ cache, int64 n_samples, const double* __restrict__ cached_diagonal,
    const int64* __restrict__ positions, const int64* __restrict__ slots,
    const int64* __restrict__ working_sets, int64 set_size, const int64* __restrict__ sample_of,
    float* matrices, double* diagonals) {
  const int64 position = positions[blockIdx.x];
  const float* values = cache + slots[blockIdx.x] * n_samples;
  const int64* working_set = working_sets + position / set_size * set_size;
  if (threadIdx.x == 0) diagonals[position] = cached_diagonal[sample_of[working_sets[position]]];
#pragma unroll 4
  for (int64 t = threadIdx.x; t < set_size; t += BLOCK_THREADS) {
    matrices[position * set_size + t] =
        working_set[t] < 0 ? 0.0f : values[sample_of[working_set[t]]];
  }
}
