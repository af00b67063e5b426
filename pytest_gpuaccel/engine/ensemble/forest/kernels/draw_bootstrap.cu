// Counts how often NumPy's RandomState(seed) draws each row in `n_draws` draws: with `randint`, or
// with `choice` if `cdf` is given. scikit-learn repeats the draws from the same seeds later.
// A block takes one tree, and a thread one draw at a time.
//
// seeds   in      [n_trees]
// cdf     in      [n_rows], or null: the rows' cumulative probabilities
// counts  in/out  [n_trees][n_rows]; zeros at the start
#include "device/prelude.cuh"
#include "engine/primitives/kernels/mersenne_twister.cuh"

// Each word is masked to the bits that a row needs, and rejected if still too large.
DEVICE int64 draw_uniform(const unsigned* state, int64 n_rows, int64 n_wanted, int* counts) {
  const unsigned mask = n_rows > 1 ? ~0u >> __clz((unsigned)n_rows - 1) : 0;
  int64 drawn = 0;
  for (int first = 0; first < WORDS && drawn < n_wanted; first += BLOCK_THREADS) {
    const int i = first + threadIdx.x;
    const int64 row = i < WORDS ? tempered(state[i]) & mask : n_rows;
    const int n_accepted = __syncthreads_count(row < n_rows);
    if (drawn + n_accepted <= n_wanted) {
      if (row < n_rows) atomicAdd(counts + row, 1);
    } else if (threadIdx.x == 0) {
      for (int64 j = first, left = n_wanted - drawn; left; ++j) {
        const int64 last_row = tempered(state[j]) & mask;
        if (last_row < n_rows) {
          atomicAdd(counts + last_row, 1);
          --left;
        }
      }
    }
    drawn += n_accepted;
  }
  return drawn;
}

// Two words make a 53-bit fraction, which is looked up in the cumulative probabilities.
DEVICE int64
draw_weighted(const unsigned* state, const double* cdf, int64 n_rows, int64 n_wanted, int* counts) {
  for (int i = threadIdx.x; i < WORDS / 2 && i < n_wanted; i += BLOCK_THREADS) {
    const int64 bits = (int64)(tempered(state[2 * i]) >> 5) << 26 | tempered(state[2 * i + 1]) >> 6;
    const double fraction = bits / (double)(1LL << 53);
    int64 low = 0;
    for (int64 high = n_rows - 1; low < high;) {
      const int64 middle = (low + high) / 2;
      if (cdf[middle] <= fraction) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    atomicAdd(counts + low, 1);
  }
  return WORDS / 2;
}

extern "C" __global__ void draw_bootstrap(
    const unsigned* __restrict__ seeds, const double* __restrict__ cdf, int64 n_rows, int64 n_draws,
    int* counts) {
  __shared__ unsigned state[WORDS];
  if (threadIdx.x == 0) {
    unsigned word = state[0] = seeds[blockIdx.x];
    for (int i = 1; i < WORDS; ++i) state[i] = word = 1812433253u * (word ^ (word >> 30)) + i;
  }
  __syncthreads();
  counts += blockIdx.x * n_rows;
  while (n_draws > 0) {
    advance(state);
    n_draws -= cdf ? draw_weighted(state, cdf, n_rows, n_draws, counts)
                   : draw_uniform(state, n_rows, n_draws, counts);
  }
}
