// NumPy's Mersenne Twister, in shared memory. A block's threads advance it together, a word or so
// each.
#pragma once
#include "device/prelude.cuh"

constexpr int WORDS = 624, MT_M = 397;

DEVICE void advance(unsigned* state) {
  // A word depends on the new value of the one WORDS - MT_M before it.
  for (int first = 0; first < WORDS; first += WORDS - MT_M) {
    const int i = first + threadIdx.x;
    const bool mine = threadIdx.x < WORDS - MT_M && i < WORDS;
    unsigned next = 0;
    if (mine) {
      const unsigned joined = (state[i] & 0x80000000u) | (state[(i + 1) % WORDS] & 0x7fffffffu);
      next = state[(i + MT_M) % WORDS] ^ (joined >> 1) ^ (joined & 1 ? 0x9908b0dfu : 0);
    }
    __syncthreads();
    if (mine) state[i] = next;
    __syncthreads();
  }
}

DEVICE unsigned tempered(unsigned word) {
  word ^= word >> 11;
  word ^= (word << 7) & 0x9d2c5680u;
  word ^= (word << 15) & 0xefc60000u;
  return word ^ (word >> 18);
}
