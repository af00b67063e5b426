// Weighted sums of each cluster's rows, with the cluster's weight as one more column.
// A warp takes one cluster, one tile of columns and every `lanes`-th run of 32 labels, and adds the
// matching rows in order: with no atomics, a fit repeats exactly. Blocks do not cooperate:
// fold_lanes finishes partials[lane][cluster][column].
extern "C" __global__ void cluster_sums(
    const real* __restrict__ X, count rows, count columns, const int* __restrict__ labels,
    const double* __restrict__ weights, count clusters, count tiles, count lanes,
    double* partials) {
  constexpr int WARP = 32, COLUMNS_PER_THREAD = 4;
  const count warp = THREAD / WARP;
  const count cluster = warp % clusters, tile = warp / clusters % tiles;
  const count lane = warp / clusters / tiles;
  if (lane >= lanes) return;
  const int member = threadIdx.x % WARP;
  const count first_column = tile * WARP * COLUMNS_PER_THREAD + member;
  double sums[COLUMNS_PER_THREAD] = {};
  for (count run = lane * WARP; run < rows; run += lanes * WARP) {
    const bool matches = run + member < rows && labels[run + member] == cluster;
    for (unsigned left = __ballot_sync(~0u, matches); left; left &= left - 1) {
      const count row = run + __ffs(left) - 1;
      const double weight = weights[row];
#pragma unroll
      for (int i = 0; i < COLUMNS_PER_THREAD; ++i) {
        const count column = first_column + i * WARP;
        sums[i] += column < columns ? weight * X[row * columns + column] : weight;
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
