// Brings every gradient up to date with the changes that SMO made in its problem's working set:
//
//   gradients[t] += sum over the changed variables i of change[i] * K[i][t]
//
// A thread takes one variable, and `blocks_per_problem` blocks one problem. They do not cooperate.
//
//   cache           in      [n_slots][n_samples]
//   positions       in      [n_changed], each one's position in `changes`
//   slots           in      [n_changed], the row of the cache that holds each one's sample
//   change_offsets  in      [n_problems + 1], where each problem's part of those two begins
//   changes         in      [n_problems][set_size]
//   offsets         in      [n_problems + 1], where each problem's variables begin
//   sample_of       in      [n_variables]
//   gradients       in/out  [n_variables]
#include "device/prelude.cuh"

extern "C" __global__ void update_gradients(
    const float* __restrict__ cache, int64 n_samples, const int64* __restrict__ positions,
    const int64* __restrict__ slots, const int64* __restrict__ change_offsets,
    const double* __restrict__ changes, const int64* __restrict__ offsets, int64 blocks_per_problem,
    const int64* __restrict__ sample_of, double* gradients) {
  const int64 problem = blockIdx.x / blocks_per_problem;
  const int64 t = offsets[problem] + blockIdx.x % blocks_per_problem * BLOCK_THREADS + threadIdx.x;
  if (t >= offsets[problem + 1]) return;
  const float* column = cache + sample_of[t];
  const int64 end = change_offsets[problem + 1];
  double sum = 0;
#pragma unroll 16
  for (int64 i = change_offsets[problem]; i < end; ++i) {
    sum += changes[positions[i]] * column[slots[i] * n_samples];
  }
  gradients[t] += sum;
}
