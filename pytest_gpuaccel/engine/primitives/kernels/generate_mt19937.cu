// Continues NumPy's Mersenne Twister. It is one block, since each state needs the last.
//   states  in/out  [n_states][WORDS], of which the first is given
//   words   out     [n_states][WORDS], the tempered output of each state
#include "device/prelude.cuh"
#include "mersenne_twister.cuh"

extern "C" __global__ void generate_mt19937(unsigned* states, int64 n_states, unsigned* words) {
  __shared__ unsigned state[WORDS];
  for (int i = threadIdx.x; i < WORDS; i += BLOCK_THREADS) state[i] = states[i];
  __syncthreads();
  for (int64 n = 0; n < n_states; ++n) {
    if (n) advance(state);
    for (int i = threadIdx.x; i < WORDS; i += BLOCK_THREADS)
      words[n * WORDS + i] = tempered(states[n * WORDS + i] = state[i]);
  }
}
