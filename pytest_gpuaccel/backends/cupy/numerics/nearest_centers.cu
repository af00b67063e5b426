// labels[row] = the first centre with the largest X[row] . centre + bias[centre], with no matrix of
// scores in between. Where that changes a label, it sets *changed.
// A block takes 128 rows, and goes through the centres a tile at a time.
#include "tiles.cuh"

TILE_KERNEL nearest_centers(
    const real* X, count rows, count columns, const real* centers,
    const real* __restrict__ bias, count clusters, int* labels, double* changed) {
  const count first_row = (count)blockIdx.x * TILE;
  // Of the threads that share 8 rows, the first 8 each keep one row's best.
  const int kept_row = threadIdx.x % ACROSS, last_center = clusters - 1;
  real kept_score = -INFINITE;
  int kept_label = 0;
  const AdjacentRows own_rows(X, rows, columns, first_row);
  for (int first = 0; first <= last_center; first += TILE) {
    const AdjacentRows own_centers(centers, clusters, columns, first);
    real scores[OWN][OWN] = {};
    add_up_tile(own_rows, own_centers, columns, scores, [](real sum, real a, real b) { return fma(a, b, sum); });
    // Last, as in a BLAS product, so that rounding mostly breaks a tie as it does for scikit-learn.
#pragma unroll
    for (int j = 0; j < OWN; ++j) {
      const int center = first + FIRST_OWN_B + j;
      const real own_bias = center <= last_center ? bias[center] : (real)-INFINITE;
#pragma unroll
      for (int i = 0; i < OWN; ++i) scores[i][j] += own_bias;
    }
#pragma unroll
    for (int i = 0; i < OWN; ++i) {
      real score = scores[i][0];
      int best = 0;
#pragma unroll
      for (int j = 1; j < OWN; ++j)
        if (scores[i][j] > score) score = scores[i][j], best = j;
      real largest = score;
#pragma unroll
      for (int flip = 1; flip < ACROSS; flip *= 2) largest = fmax(largest, __shfl_xor_sync(~0u, largest, flip));
      const int half = threadIdx.x & ACROSS;
      const int winner = __ffs(__ballot_sync(~0u, score == largest) >> half) - 1 + half;
      const int label = __shfl_sync(~0u, first + FIRST_OWN_B + best, winner & 31);
      if (i == kept_row && largest > kept_score) kept_score = largest, kept_label = label;
    }
  }
  const count row = first_row + FIRST_OWN_A + kept_row;
  if (kept_row >= OWN || row >= rows) return;
  if (changed && labels[row] != kept_label) *changed = 1;
  labels[row] = kept_label;
}
