// The weighted sum of the rows of each label, with the label's weight as one more column.
// A warp takes one label, one tile of columns and every `n_partials`-th run of 256 rows. It adds
// the matching rows in a fixed order: with no atomics, a fit repeats exactly. Blocks do not
// cooperate: reduce_partials finishes the result. VARIANT 1 adds runs of 16 rows in the input's
// precision, and those sums in float64.
//   X         in   [n_rows][n_columns]
//   labels    in   [n_rows]
//   weights   in   [n_rows], in the precision of the terms
//   partials  out  [n_partials][n_labels][n_columns + 1]
#include "device/prelude.cuh"

#if VARIANT
typedef real Term;
constexpr int RUN_TERMS = 16;
#else
typedef double Term;
#endif

extern "C" __global__ void sum_rows_by_label(
    const real* __restrict__ X, int64 n_rows, int64 n_columns, const int* __restrict__ labels,
    const Term* __restrict__ weights, int64 n_labels, int64 n_tiles, int64 n_partials,
    double* partials) {
  constexpr int COLUMNS_PER_THREAD = 4, LABELS_PER_THREAD = 8;
  const int64 warp = GLOBAL_THREAD / WARP_SIZE;
  const int64 label = warp % n_labels, tile = warp / n_labels % n_tiles;
  const int64 partial = warp / n_labels / n_tiles;
  if (partial >= n_partials) return;
  const int lane = threadIdx.x % WARP_SIZE;
  const int64 first_column = tile * WARP_SIZE * COLUMNS_PER_THREAD + lane;
  const int n_own_columns = (n_columns - first_column + WARP_SIZE - 1) / WARP_SIZE;
  double totals[COLUMNS_PER_THREAD] = {};
  Term sums[COLUMNS_PER_THREAD] = {};
  [[maybe_unused]] int n_terms = 0;
  for (int64 run = partial * WARP_SIZE * LABELS_PER_THREAD; run < n_rows;
       run += n_partials * WARP_SIZE * LABELS_PER_THREAD) {
    const int n_left = min(n_rows - run, (int64)WARP_SIZE * LABELS_PER_THREAD) - lane;
    const int* own_labels = labels + run + lane;
    int found[LABELS_PER_THREAD];
#pragma unroll
    for (int j = 0; j < LABELS_PER_THREAD; ++j) {
      found[j] = j * WARP_SIZE < n_left ? own_labels[j * WARP_SIZE] : -1;
    }
    unsigned own_matches = 0;
#pragma unroll
    for (int j = 0; j < LABELS_PER_THREAD; ++j) own_matches |= (found[j] == (int)label) << j;
    for (unsigned lanes_left = __ballot_sync(FULL_MASK, own_matches); lanes_left;
         lanes_left &= lanes_left - 1) {
      const int source_lane = __ffs(lanes_left) - 1;
      for (unsigned left = __shfl_sync(FULL_MASK, own_matches, source_lane); left;
           left &= left - 1) {
        const int64 row = run + (__ffs(left) - 1) * WARP_SIZE + source_lane;
        const Term weight = weights[row];
        const real* x = X + row * n_columns + first_column;
        real values[COLUMNS_PER_THREAD];
#pragma unroll
        for (int i = 0; i < COLUMNS_PER_THREAD; ++i) {
          values[i] = i < n_own_columns ? x[i * WARP_SIZE] : 1;
        }
#pragma unroll
        for (int i = 0; i < COLUMNS_PER_THREAD; ++i) sums[i] += weight * values[i];
#if VARIANT
        if (++n_terms % RUN_TERMS) continue;
#pragma unroll
        for (int i = 0; i < COLUMNS_PER_THREAD; ++i) totals[i] += sums[i], sums[i] = 0;
#endif
      }
    }
  }
  double* out = partials + (partial * n_labels + label) * (n_columns + 1);
#pragma unroll
  for (int i = 0; i < COLUMNS_PER_THREAD; ++i) {
    const int64 column = first_column + i * WARP_SIZE;
    if (column <= n_columns) out[column] = totals[i] + sums[i];
  }
}
