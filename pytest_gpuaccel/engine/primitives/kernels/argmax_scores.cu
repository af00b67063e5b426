// best[sample] = the first option with the largest scores[option][sample] + bias[option].
// A thread takes one sample, so that a warp reads adjacent scores; blocks do not cooperate.
#include "device/prelude.cuh"

extern "C" __global__ void argmax_scores(
    const real* __restrict__ scores, const real* __restrict__ bias, int64 options, int64 samples,
    int* best) {
  const int64 sample = GLOBAL_THREAD;
  if (sample >= samples) return;
  real largest = scores[sample] + bias[0];
  int winner = 0;
#pragma unroll 8
  for (int option = 1; option < options; ++option) {
    const real score = scores[option * samples + sample] + bias[option];
    if (score > largest) {
      largest = score;
      winner = option;
    }
  }
  best[sample] = winner;
}
