// scikit-learn's `our_rand_r` for one tree: Marsaglia's xorshift, cut to 31 bits.
// A ring buffer holds the next states, so that a warp can look ahead. A step is linear in the
// state's bits, so a table with an entry for each hexadecimal digit jumps RING steps ahead at once.
#pragma once
#include "device/prelude.cuh"

constexpr unsigned RANDOM_MAX = 0x7fffffff;

struct RandomStream {
  static constexpr int RING = BLOCK_THREADS, DIGITS = 8;
  unsigned states[RING], jump_table[DIGITS][16];

  static DEVICE unsigned after(unsigned state, int steps) {
    for (int step = 0; step < steps; ++step) {
      state ^= state << 13;
      state ^= state >> 17;
      state ^= state << 5;
    }
    return state;
  }

  // The whole block calls this. A barrier must follow.
  DEVICE void seed(unsigned value) {
    const unsigned i = threadIdx.x;
    states[i] = after(value ? value : 1, i + 1);
    if (i < 16 * DIGITS) jump_table[i / 16][i % 16] = after(i % 16 << 4 * (i / 16), RING);
  }

  // Offsets count from the seed. They must lie less than RING past the last that was consumed.
  DEVICE unsigned& state(unsigned rng_offset) { return states[rng_offset % RING]; }
  DEVICE unsigned at(unsigned rng_offset) { return state(rng_offset) & RANDOM_MAX; }

  DEVICE unsigned jump(unsigned from) const {
    unsigned later = 0;
#pragma unroll
    for (int digit = 0; digit < DIGITS; ++digit) later ^= jump_table[digit][from >> 4 * digit & 15];
    return later;
  }

  // A whole warp calls this.
  DEVICE void consume(unsigned& rng_offset, int used) {
    for (int i = LANE; i < used; i += WARP_SIZE)
      state(rng_offset + i) = jump(state(rng_offset + i));
    rng_offset += used;
    __syncwarp();
  }
};
