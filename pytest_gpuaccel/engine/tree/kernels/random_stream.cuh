// scikit-learn's random numbers for one tree: Marsaglia's xorshift, cut to 31 bits.
// A ring holds the next states, so that a warp can look ahead. A step is linear in the state's
// bits, so a table of what each hexadecimal digit becomes takes a state once round the ring.
#pragma once
#include "device/prelude.cuh"

constexpr unsigned RANDOM_MAX = 0x7fffffff;

struct RandomStream {
  static constexpr int RING = BLOCK_THREADS, DIGITS = 8;
  unsigned states[RING], leaps[DIGITS][16];

  static DEVICE unsigned after(unsigned state, int steps) {
    for (int step = 0; step < steps; ++step)
      state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    return state;
  }

  // By the block. A barrier must follow.
  DEVICE void seed(unsigned value) {
    const unsigned i = threadIdx.x;
    states[i] = after(value ? value : 1, i + 1);
    if (i < 16 * DIGITS) leaps[i / 16][i % 16] = after(i % 16 << 4 * (i / 16), RING);
  }

  // Positions count from the seed. Less than RING of them lie ahead of the last that was used up.
  DEVICE unsigned& state(unsigned position) { return states[position % RING]; }
  DEVICE unsigned at(unsigned position) { return state(position) & RANDOM_MAX; }

  DEVICE unsigned leap(unsigned from) const {
    unsigned later = 0;
#pragma unroll
    for (int digit = 0; digit < DIGITS; ++digit) later ^= leaps[digit][from >> 4 * digit & 15];
    return later;
  }

  // By a warp.
  DEVICE void use_up(unsigned& position, int used) {
    for (int i = LANE; i < used; i += WARP_SIZE) state(position + i) = leap(state(position + i));
    position += used;
    __syncwarp();
  }
};
