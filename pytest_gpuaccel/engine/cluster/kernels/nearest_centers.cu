// labels[row] = the first centre with the largest X[row] . centre + bias[centre], with no matrix of
// scores in between. Where that changes a label, it sets *changed.
// A block takes 128 rows, and goes through the centres a tile at a time.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/tiles.cuh"

TILE_KERNEL nearest_centers(
    const real* X, int64 rows, int64 columns, const real* centers, const real* __restrict__ bias,
    int64 clusters, int* labels, double* changed) {
  const int64 first_row = (int64)blockIdx.x * TILE;
  // Of the threads that share 8 rows, the first 8 each keep one row's best.
  const int kept_row = threadIdx.x % THREADS_ACROSS, last_center = clusters - 1;
  real kept_score = -INF;
  int kept_label = 0;
  const AdjacentRows own_rows(X, rows, columns, first_row);
  for (int first = 0; first <= last_center; first += TILE) {
    const AdjacentRows own_centers(centers, clusters, columns, first);
    real scores[THREAD_TILE][THREAD_TILE] = {};
    accumulate_tile(own_rows, own_centers, columns, scores, [](real sum, real a, real b) {
      return fma(a, b, sum);
    });
    // Last, as in a BLAS product, so that rounding mostly breaks a tie as it does for scikit-learn.
#pragma unroll
    for (int j = 0; j < THREAD_TILE; ++j) {
      const int center = first + THREAD_ROW_B + j;
      const real own_bias = center <= last_center ? bias[center] : (real)-INF;
#pragma unroll
      for (int i = 0; i < THREAD_TILE; ++i) scores[i][j] += own_bias;
    }
#pragma unroll
    for (int i = 0; i < THREAD_TILE; ++i) {
      real score = scores[i][0];
      int best = 0;
#pragma unroll
      for (int j = 1; j < THREAD_TILE; ++j)
        if (scores[i][j] > score) score = scores[i][j], best = j;
      real largest = score;
#pragma unroll
      for (int flip = 1; flip < THREADS_ACROSS; flip *= 2)
        largest = fmax(largest, __shfl_xor_sync(FULL_MASK, largest, flip));
      const int half = threadIdx.x & THREADS_ACROSS;
      const int winner = __ffs(__ballot_sync(FULL_MASK, score == largest) >> half) - 1 + half;
      const int label = __shfl_sync(FULL_MASK, first + THREAD_ROW_B + best, winner & 31);
      if (i == kept_row && largest > kept_score) kept_score = largest, kept_label = label;
    }
  }
  const int64 row = first_row + THREAD_ROW_A + kept_row;
  if (kept_row >= THREAD_TILE || row >= rows) return;
  if (changed && labels[row] != kept_label) *changed = 1;
  labels[row] = kept_label;
}
