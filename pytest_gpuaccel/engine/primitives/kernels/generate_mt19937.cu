// Continues a Mersenne Twister from states[0]: states[i] is its state i turns later, and words[i]
// what that state gives. It is one block, since each turn needs the last.
#include "device/prelude.cuh"
#include "mersenne_twister.cuh"

extern "C" __global__ void generate_mt19937(unsigned* states, int64 turns, unsigned* words) {
  __shared__ unsigned state[WORDS];
  for (int i = threadIdx.x; i < WORDS; i += BLOCK_THREADS) state[i] = states[i];
  __syncthreads();
  for (int64 turn = 0; turn < turns; ++turn) {
    if (turn) advance(state);
    for (int i = threadIdx.x; i < WORDS; i += BLOCK_THREADS)
      words[turn * WORDS + i] = tempered(states[turn * WORDS + i] = state[i]);
  }
}
