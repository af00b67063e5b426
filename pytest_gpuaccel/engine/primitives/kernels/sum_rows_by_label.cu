// Weighted sums of each cluster's rows, with the cluster's weight as one more column.
// A warp takes one cluster, one tile of columns and every `lanes`-th run of 256 labels, and adds
// the matching rows in a fixed order: with no atomics, a fit repeats exactly. Blocks do not
// cooperate: reduce_partials finishes partials[lane][cluster][column].
#include "device/prelude.cuh"

extern "C" __global__ void sum_rows_by_label(
    const real* __restrict__ X, int64 rows, int64 columns, const int* __restrict__ labels,
    const double* __restrict__ weights, int64 clusters, int64 tiles, int64 lanes,
    double* partials) {
  constexpr int COLUMNS_PER_THREAD = 4, LABELS_PER_THREAD = 8;
  const int64 warp = GLOBAL_THREAD / WARP_SIZE;
  const int64 cluster = warp % clusters, tile = warp / clusters % tiles;
  const int64 lane = warp / clusters / tiles;
  if (lane >= lanes) return;
  const int member = threadIdx.x % WARP_SIZE;
  const int64 first_column = tile * WARP_SIZE * COLUMNS_PER_THREAD + member;
  double sums[COLUMNS_PER_THREAD] = {};
  for (int64 run = lane * WARP_SIZE * LABELS_PER_THREAD; run < rows;
       run += lanes * WARP_SIZE * LABELS_PER_THREAD) {
    const int last = min(rows - run, (int64)WARP_SIZE * LABELS_PER_THREAD) - 1;
    unsigned own_matches = 0;
#pragma unroll
    for (int j = 0; j < LABELS_PER_THREAD; ++j) {
      const int place = j * WARP_SIZE + member;
      own_matches |= ((place <= last) & (labels[run + min(place, last)] == (int)cluster)) << j;
    }
    for (unsigned finders = __ballot_sync(FULL_MASK, own_matches); finders;
         finders &= finders - 1) {
      const int finder = __ffs(finders) - 1;
      for (unsigned left = __shfl_sync(FULL_MASK, own_matches, finder); left; left &= left - 1) {
        const int64 row = run + (__ffs(left) - 1) * WARP_SIZE + finder;
        const double weight = weights[row];
        real values[COLUMNS_PER_THREAD];
#pragma unroll
        for (int i = 0; i < COLUMNS_PER_THREAD; ++i) {
          const int64 column = first_column + i * WARP_SIZE;
          values[i] = column < columns ? X[row * columns + column] : 1;
        }
#pragma unroll
        for (int i = 0; i < COLUMNS_PER_THREAD; ++i) sums[i] += weight * values[i];
      }
    }
  }
  double* out = partials + (lane * clusters + cluster) * (columns + 1);
#pragma unroll
  for (int i = 0; i < COLUMNS_PER_THREAD; ++i) {
    const int64 column = first_column + i * WARP_SIZE;
    if (column <= columns) out[column] = sums[i];
  }
}
