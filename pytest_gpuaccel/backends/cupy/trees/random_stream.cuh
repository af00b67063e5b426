// scikit-learn's random numbers for one tree: Marsaglia's xorshift, cut to 31 bits.
// A ring holds the next states, so that a warp can look ahead. A step is linear in the state's
// bits, so a table of what each hexadecimal digit becomes takes a state once round the ring.
constexpr unsigned RANDOM_MAX = 0x7fffffff;

struct RandomStream {
  static constexpr int RING = 128, DIGITS = 8;
  unsigned states[RING], leaps[DIGITS][16];

  static DEVICE unsigned after(unsigned state, int steps) {
    for (int step = 0; step < steps; ++step) state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    return state;
  }

  // By the block. A barrier must follow.
  DEVICE void seed(unsigned value) {
    const unsigned i = threadIdx.x;
    if (i < RING) states[i] = after(value ? value : 1, i + 1);
    if (i < 16 * DIGITS) leaps[i / 16][i % 16] = after(i % 16 << 4 * (i / 16), RING);
  }

  // Positions count from the seed. Less than RING of them lie ahead of the last that was used up.
  DEVICE unsigned at(unsigned position) const { return states[position % RING] & RANDOM_MAX; }

  // By a warp.
  DEVICE void use_up(unsigned& position, int used) {
    for (int i = LANE; i < used; i += WARP) {
      const unsigned state = states[(position + i) % RING];
      unsigned later = 0;
#pragma unroll
      for (int digit = 0; digit < DIGITS; ++digit) later ^= leaps[digit][state >> 4 * digit & 15];
      states[(position + i) % RING] = later;
    }
    position += used;
    __syncwarp();
  }
};
