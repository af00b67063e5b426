// Ends one round of greedy k-means++, by keeping the candidate with the least potential, and draws
// the next round's. A draw takes the first row at which the cumulative sum of weight * D(x)^2
// reaches its share of the total. A block makes one draw: it finds the chunk, and then the row.
//
//   shares      in   [n_trials] uniform numbers
//   best        out  [1] the place of the candidate that is kept
//   candidates  out  [n_trials] rows
#include "engine/primitives/kernels/reduce.cuh"
#include "seeding.cuh"

// Two rows that are each other's nearest leave the same potential, and the first must be kept.
constexpr double TIE = 1e-13;

// Returns the first index whose cumulative sum reaches `left`, or else the last. It takes the sum
// before that index from `left`.
template <class Term>
DEVICE int64 first_reaching(int64 begin, int64 end, double& left, Term term_at) {
  __shared__ int found;
  __shared__ double before_found;
  for (;; begin += BLOCK_THREADS) {
    const int64 i = begin + threadIdx.x;
    const double term = i < end ? term_at(i) : 0;
    if (!threadIdx.x) found = BLOCK_THREADS;
    double total;
    const double before = block_scan(term, total);
    if (before + term >= left || i == end - 1) atomicMin(&found, (int)threadIdx.x);
    __syncthreads();
    const int thread = found;
    if (thread == (int)threadIdx.x) before_found = before;
    __syncthreads();
    left -= thread < BLOCK_THREADS ? before_found : total;
    if (thread < BLOCK_THREADS) return begin + thread;
  }
}

extern "C" __global__ void draw_candidates(
    Seeding seeding, const double* __restrict__ shares, int64* best, int64* candidates) {
  int kept = 0;
  double least = 0;
  for (int trial = 0; trial < seeding.n_trials; ++trial) {
    double own = 0, potential;
    for (int chunk = threadIdx.x; chunk < seeding.n_chunks; chunk += BLOCK_THREADS)
      own += seeding.potentials[trial * seeding.n_chunks + chunk];
    block_scan(own, potential);
    if (!trial || potential < least * (1 - TIE)) kept = trial, least = potential;
  }
  double left = shares[blockIdx.x] * least;
  const int64 chunk = first_reaching(0, seeding.n_chunks, left, [&](int64 i) {
    return seeding.potentials[kept * seeding.n_chunks + i];
  });
  const int64 begin = chunk * seeding.chunk_rows;
  const int64 end = min(begin + seeding.chunk_rows, seeding.n_rows);
  const int64 row = first_reaching(begin, end, left, [&](int64 i) {
    return seeding.weights[i] * seeding.closest[i * seeding.n_trials + kept];
  });
  if (threadIdx.x) return;
  candidates[blockIdx.x] = row;
  if (!blockIdx.x) *best = kept;
}
