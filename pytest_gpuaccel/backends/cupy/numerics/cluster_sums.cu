// Weighted sums of each cluster's rows, with the cluster's weight as one more column.
// A warp takes one cluster, one tile of columns and every `lanes`-th run of 256 labels, and adds the
// matching rows in a fixed order: with no atomics, a fit repeats exactly. Blocks do not cooperate:
// fold_lanes finishes partials[lane][cluster][column].
extern "C" __global__ void cluster_sums(
    const real* __restrict__ X, count rows, count columns, const int* __restrict__ labels,
    const double* __restrict__ weights, count clusters, count tiles, count lanes,
    double* partials) {
  constexpr int WARP = 32, COLUMNS_PER_THREAD = 4, LABELS_PER_THREAD = 8;
  const count warp = THREAD / WARP;
  const count cluster = warp % clusters, tile = warp / clusters % tiles;
  const count lane = warp / clusters / tiles;
  if (lane >= lanes) return;
  const int member = threadIdx.x % WARP;
  const count first_column = tile * WARP * COLUMNS_PER_THREAD + member;
  double sums[COLUMNS_PER_THREAD] = {};
  for (count run = lane * WARP * LABELS_PER_THREAD; run < rows; run += lanes * WARP * LABELS_PER_THREAD) {
    const int last = min(rows - run, (count)WARP * LABELS_PER_THREAD) - 1;
    unsigned own_matches = 0;
#pragma unroll
    for (int j = 0; j < LABELS_PER_THREAD; ++j) {
      const int place = j * WARP + member;
      own_matches |= ((place <= last) & (labels[run + min(place, last)] == (int)cluster)) << j;
    }
    for (unsigned finders = __ballot_sync(~0u, own_matches); finders; finders &= finders - 1) {
      const int finder = __ffs(finders) - 1;
      for (unsigned left = __shfl_sync(~0u, own_matches, finder); left; left &= left - 1) {
        const count row = run + (__ffs(left) - 1) * WARP + finder;
        const double weight = weights[row];
        real values[COLUMNS_PER_THREAD];
#pragma unroll
        for (int i = 0; i < COLUMNS_PER_THREAD; ++i) {
          const count column = first_column + i * WARP;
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
    const count column = first_column + i * WARP;
    if (column <= columns) out[column] = sums[i];
  }
}
