// Renews one half of each problem's working set, with the variables outside it that most want to
// rise (the least gradients) or to fall (the greatest), in turn; or with -1 where none is left.
// A problem's variables are dealt out to buckets, in runs of RUN. A block takes one bucket, which
// has SEATS places in the set, and a thread every BLOCK_THREADS-th of its variables.
#include "device/prelude.cuh"
#include "contest.cuh"

constexpr int SEATS = 32, RUN = 4;

struct Candidate {
  double merit;
  int64 variable;
};

extern "C" __global__ void choose_members(
    const double* __restrict__ gradients, const double* __restrict__ coefficients,
    const double* __restrict__ lows, const double* __restrict__ highs,
    const int64* __restrict__ starts, int64 buckets, int64 half, bool* is_member, int64* members) {
  __shared__ Candidate posted[2][WARPS];
  const int64 problem = blockIdx.x / buckets, bucket = blockIdx.x % buckets,
              end = starts[problem + 1];
  const int64 first =
      starts[problem] + (threadIdx.x / RUN * buckets + bucket) * RUN + threadIdx.x % RUN;
  int64* seats = members + blockIdx.x * (int64)SEATS + half * (SEATS / 2);
  if (threadIdx.x < SEATS / 2 && seats[threadIdx.x] >= 0) is_member[seats[threadIdx.x]] = false;
  const int warps = __syncthreads_count(LANE == 0 && (first < end || WARP_ID == 0));

  Candidate rising, falling;
  bool is_stale = true;
#pragma unroll 1
  for (int seat = 0; seat < SEATS / 2; ++seat) {
    if (is_stale) {
      rising = falling = {-INF, -1};
#pragma unroll 4
      for (int64 t = first; t < end; t += buckets * BLOCK_THREADS) {
        const double gradient = gradients[t], coefficient = coefficients[t];
        const bool is_out = !is_member[t],
                   can_rise = coefficient<highs[t], can_fall = coefficient> lows[t];
        if (is_out && can_rise && -gradient > rising.merit) rising = {-gradient, t};
        if (is_out && can_fall && gradient > falling.merit) falling = {gradient, t};
      }
    }
    enter(seat % 2 ? falling : rising, posted[seat % 2], warps);
    __syncthreads();
    const int64 chosen = winner(posted[seat % 2], warps).variable;
    is_stale = chosen >= 0 && (chosen == rising.variable || chosen == falling.variable);
    if (is_stale) is_member[chosen] = true;
    if (threadIdx.x == 0) seats[seat] = chosen;
  }
}
