// The assignment step of Lloyd's iteration, fused so that no matrix of distances is stored:
//
//   label_i = argmin_k |x_i - c_k|^2 = argmax_k (x_i . c_k + bias_k),  bias_k = -|c_k|^2 / 2
//
// The first centre wins a tie. A block takes 128 rows, and the centres a tile at a time.
// VARIANT 1 takes only the listed rows, and blocks past the end of the list do nothing.
//
//   X        in      [n_rows][n_features]
//   centers  in      [n_clusters][n_features]
//   bias     in      [n_clusters]
//   labels   in/out  [n_rows]; it is read only with `changed`
//   changed  out     [1] set to 1 if any label changes, or null
//   listed   in      for VARIANT 1, a number of rows and then those rows
#include "device/prelude.cuh"
#include "engine/primitives/kernels/tiles.cuh"

TILE_KERNEL nearest_centers(
    const real* X, int64 n_rows, int64 n_features, const real* centers,
    const real* __restrict__ bias, int64 n_clusters, int* labels, double* changed,
    const int* __restrict__ listed) {
  const int64 first_row = (int64)blockIdx.x * TILE;
#if VARIANT
  n_rows = *listed++;
  if (first_row >= n_rows) return;
  const GatheredRows tile_rows(
      X, n_features, [&](int i) { return listed[min(first_row + i, n_rows - 1)]; });
#else
  const AdjacentRows tile_rows(X, n_rows, n_features, first_row);
#endif
  // Of the threads that share 8 rows, the first 8 each keep one row's best.
  const int kept_row = threadIdx.x % THREADS_ACROSS, last_center = n_clusters - 1;
  real kept_score = -INF;
  int kept_label = 0;
  for (int first = 0; first <= last_center; first += TILE) {
    const AdjacentRows tile_centers(centers, n_clusters, n_features, first);
    real scores[THREAD_TILE][THREAD_TILE] = {};
    accumulate_tile(tile_rows, tile_centers, n_features, scores, [](real sum, real a, real b) {
      return fma(a, b, sum);
    });
    // Last, as in a BLAS product, so that rounding mostly breaks a tie as it does for scikit-learn.
#pragma unroll
    for (int j = 0; j < THREAD_TILE; ++j) {
      const int center = first + THREAD_ROW_B + j;
      const real center_bias = center <= last_center ? bias[center] : (real)-INF;
#pragma unroll
      for (int i = 0; i < THREAD_TILE; ++i) scores[i][j] += center_bias;
    }
#pragma unroll
    for (int i = 0; i < THREAD_TILE; ++i) {
      real score = scores[i][0];
      int best = 0;
#pragma unroll
      for (int j = 1; j < THREAD_TILE; ++j) {
        if (scores[i][j] > score) {
          score = scores[i][j];
          best = j;
        }
      }
      real largest = score;
#pragma unroll
      for (int lane_mask = 1; lane_mask < THREADS_ACROSS; lane_mask *= 2) {
        largest = fmax(largest, __shfl_xor_sync(FULL_MASK, largest, lane_mask));
      }
      const int half_warp = threadIdx.x & THREADS_ACROSS;
      const int best_lane =
          __ffs(__ballot_sync(FULL_MASK, score == largest) >> half_warp) - 1 + half_warp;
      const int label = __shfl_sync(FULL_MASK, first + THREAD_ROW_B + best, best_lane & 31);
      if (i == kept_row && largest > kept_score) {
        kept_score = largest;
        kept_label = label;
      }
    }
  }
  const int64 position = first_row + THREAD_ROW_A + kept_row;
  if (kept_row >= THREAD_TILE || position >= n_rows) return;
  const int64 row = VARIANT ? listed[position] : position;
  if (changed && labels[row] != kept_label) *changed = 1;
  labels[row] = kept_label;
}
