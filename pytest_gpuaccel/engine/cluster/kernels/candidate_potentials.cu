// Judges the candidates of one round of greedy k-means++. With D(x) the distance from x to the
// nearest centre so far, each candidate c gets, for each row and for each chunk of rows,
//
//   closest = min(D(x)^2, |x - c|^2)        potential = sum of weight * closest
//
// A block takes a chunk. Eight adjacent threads share a row's columns, for eight candidates at a
// time, and each ends with one of those.
//
//   X           in      [n_rows][n_columns], or null
//   given       in      [n_trials][n_rows] the squared distances, where there is no X
//   candidates  in      [n_trials] rows of X
//   best        in      [1] the column of `closest` that holds D(x)^2
#include "seeding.cuh"

constexpr int SHARERS = 8, BLOCK_ROWS = BLOCK_THREADS / SHARERS;

// Of the sums over the sharers, returns the one with this thread's rank.
DEVICE real own_total(real (&sums)[SHARERS], int rank) {
#pragma unroll
  for (int half = SHARERS / 2; half; half /= 2) {
#pragma unroll
    for (int i = 0; i < half; ++i) {
      const bool keeps_upper = rank & half;
      const real sent = keeps_upper ? sums[i] : sums[i + half];
      sums[i] = (keeps_upper ? sums[i + half] : sums[i]) + __shfl_xor_sync(FULL_MASK, sent, half);
    }
  }
  return sums[0];
}

extern "C" __global__ void candidate_potentials(
    const real* __restrict__ X, int64 n_columns, const double* __restrict__ given,
    const int64* __restrict__ candidates, const int64* __restrict__ best, Seeding seeding) {
  __shared__ double by_thread[BLOCK_THREADS];
  const int rank = threadIdx.x % SHARERS, n_trials = seeding.n_trials, kept = *best;
  const int64 first_row = blockIdx.x * seeding.chunk_rows;
  const int64 end = min(first_row + seeding.chunk_rows, seeding.n_rows);
  // The eight that overwrite D(x)^2 come last.
  const int n_turns = (n_trials - 1) / SHARERS + 1;
  for (int turn = 1; turn <= n_turns; ++turn) {
    const int first = (kept / SHARERS + turn) % n_turns * SHARERS, trial = first + rank;
    const real* points[SHARERS];
#pragma unroll
    for (int i = 0; i < SHARERS; ++i)
      points[i] = X + candidates[min(first + i, n_trials - 1)] * n_columns;
    double potential = 0;
    for (int64 start = first_row; start < end; start += BLOCK_ROWS) {
      // Spare threads repeat the last row, because every thread of a warp must reach the shuffles.
      const int64 own = start + threadIdx.x / SHARERS, row = min(own, end - 1);
      const bool writes = own < end && trial < n_trials;
      real* closest = seeding.closest + row * n_trials;
      const real so_far = writes ? closest[kept] : 0;
      real sums[SHARERS] = {};
#pragma unroll 2
      for (int column = rank; X && column < n_columns; column += SHARERS) {
        const real x = X[row * n_columns + column];
#pragma unroll
        for (int i = 0; i < SHARERS; ++i)
          sums[i] += (x - points[i][column]) * (x - points[i][column]);
      }
      real distance = own_total(sums, rank);
      __syncwarp();
      if (!writes) continue;
      if (!X) distance = given[trial * seeding.n_rows + row];
      closest[trial] = distance = min(distance, so_far);
      potential += seeding.weights[row] * distance;
    }
    by_thread[threadIdx.x] = potential;
    __syncthreads();
    if (threadIdx.x < SHARERS && trial < n_trials) {
      for (int i = 1; i < BLOCK_ROWS; ++i) potential += by_thread[i * SHARERS + rank];
      seeding.potentials[trial * seeding.n_chunks + blockIdx.x] = potential;
    }
    __syncthreads();
  }
}
