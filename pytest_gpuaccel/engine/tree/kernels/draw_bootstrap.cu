// counts[tree][row] = how often NumPy's RandomState(seeds[tree]) draws the row: with `randint`, or
// given the rows' cumulative odds, with `choice`. scikit-learn redraws from those seeds later.
// A block takes one tree.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/mersenne_twister.cuh"

// Each word is masked to the bits that a row needs, and passed over if still too large.
DEVICE int64 draw_evenly(const unsigned* state, int64 rows, int64 wanted, int* counts) {
  const unsigned mask = rows > 1 ? ~0u >> __clz((unsigned)rows - 1) : 0;
  int64 drawn = 0;
  for (int first = 0; first < WORDS && drawn < wanted; first += BLOCK_THREADS) {
    const int i = first + threadIdx.x;
    const int64 row = i < WORDS ? tempered(state[i]) & mask : rows;
    const int fitting = __syncthreads_count(row < rows);
    if (drawn + fitting <= wanted) {
      if (row < rows) atomicAdd(counts + row, 1);
    } else if (threadIdx.x == 0) {
      for (int64 j = first, left = wanted - drawn; left; ++j) {
        const int64 last_row = tempered(state[j]) & mask;
        if (last_row < rows) atomicAdd(counts + last_row, 1), --left;
      }
    }
    drawn += fitting;
  }
  return drawn;
}

// Two words make a 53-bit fraction, which is looked up in the cumulative odds.
DEVICE int64
draw_by_odds(const unsigned* state, const double* odds, int64 rows, int64 wanted, int* counts) {
  for (int i = threadIdx.x; i < WORDS / 2 && i < wanted; i += BLOCK_THREADS) {
    const int64 bits = (int64)(tempered(state[2 * i]) >> 5) << 26 | tempered(state[2 * i + 1]) >> 6;
    const double fraction = bits / (double)(1LL << 53);
    int64 low = 0;
    for (int64 high = rows - 1; low < high;) {
      const int64 middle = (low + high) / 2;
      if (odds[middle] <= fraction)
        low = middle + 1;
      else
        high = middle;
    }
    atomicAdd(counts + low, 1);
  }
  return WORDS / 2;
}

extern "C" __global__ void draw_bootstrap(
    const unsigned* __restrict__ seeds, const double* __restrict__ odds, int64 rows, int64 draws,
    int* counts) {
  __shared__ unsigned state[WORDS];
  if (threadIdx.x == 0) {
    unsigned word = state[0] = seeds[blockIdx.x];
    for (int i = 1; i < WORDS; ++i) state[i] = word = 1812433253u * (word ^ (word >> 30)) + i;
  }
  __syncthreads();
  counts += blockIdx.x * rows;
  while (draws > 0) {
    advance(state);
    draws -= odds ? draw_by_odds(state, odds, rows, draws, counts)
                  : draw_evenly(state, rows, draws, counts);
  }
}
