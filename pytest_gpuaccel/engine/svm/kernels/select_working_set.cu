// Replaces one half of each problem's working set with the variables outside it that most violate
// optimality; see smo.py. It takes in turn the least gradient among the variables that can increase
// (libsvm's I_up) and the greatest among those that can decrease (I_low), or -1 if none is left.
//
// A problem's variables are dealt out to buckets, in runs of RUN. A block takes one bucket, which
// has SLOTS places in the working set, and a thread takes every BLOCK_THREADS-th of its variables.
//
//   gradients, coefficients  in      [n_variables], of all the problems end to end
//   lower, upper             in      [n_variables], the coefficients' bounds
//   offsets                  in      [n_problems + 1], where each problem's variables begin
//   half                     in      0 or 1, the half of each bucket's slots to replace
//   is_selected              in/out  [n_variables], whether each is in its working set
//   working_sets             in/out  [n_problems][n_buckets][SLOTS]
#include "device/prelude.cuh"
#include "block_argmax.cuh"

constexpr int SLOTS = 32, RUN = 4;

struct Candidate {
  double key;
  int64 variable;
};

extern "C" __global__ void select_working_set(
    const double* __restrict__ gradients, const double* __restrict__ coefficients,
    const double* __restrict__ lower, const double* __restrict__ upper,
    const int64* __restrict__ offsets, int64 n_buckets, int64 half, bool* is_selected,
    int64* working_sets) {
  __shared__ Candidate warp_bests[2][WARPS];
  const int64 problem = blockIdx.x / n_buckets, bucket = blockIdx.x % n_buckets;
  const int64 end = offsets[problem + 1];
  const int64 first =
      offsets[problem] + (threadIdx.x / RUN * n_buckets + bucket) * RUN + threadIdx.x % RUN;
  int64* slots = working_sets + blockIdx.x * (int64)SLOTS + half * (SLOTS / 2);
  if (threadIdx.x < SLOTS / 2 && slots[threadIdx.x] >= 0) is_selected[slots[threadIdx.x]] = false;
  const int n_warps = __syncthreads_count(LANE == 0 && (first < end || WARP_ID == 0));

  Candidate best_up, best_low;
  // A thread searches its variables again only after one of its two candidates has been chosen.
  bool is_stale = true;
#pragma unroll 1
  for (int slot = 0; slot < SLOTS / 2; ++slot) {
    if (is_stale) {
      best_up = best_low = {-INF, -1};
#pragma unroll 4
      for (int64 t = first; t < end; t += n_buckets * BLOCK_THREADS) {
        const double gradient = gradients[t], coefficient = coefficients[t];
        const bool is_out = !is_selected[t];
        const bool can_increase = coefficient < upper[t];
        const bool can_decrease = coefficient > lower[t];
        if (is_out && can_increase && -gradient > best_up.key) best_up = {-gradient, t};
        if (is_out && can_decrease && gradient > best_low.key) best_low = {gradient, t};
      }
    }
    post_warp_best(slot % 2 ? best_low : best_up, warp_bests[slot % 2], n_warps);
    __syncthreads();
    const int64 chosen = block_best(warp_bests[slot % 2], n_warps).variable;
    is_stale = chosen >= 0 && (chosen == best_up.variable || chosen == best_low.variable);
    if (is_stale) is_selected[chosen] = true;
    if (threadIdx.x == 0) slots[slot] = chosen;
  }
}
