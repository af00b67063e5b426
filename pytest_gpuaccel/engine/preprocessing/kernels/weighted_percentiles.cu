// Percentiles by the weighted inverted CDF: the first value at which the running weight reaches a
// share of the total. With `average`, a share that it meets exactly gives the mean of that value
// and the next one that has weight.
// A block takes one column. Its first thread adds the weights in order and in the precision of
// `real`, as NumPy does, since rounding decides whether a share is met.
//   values   in      [n_columns][n_rows], each column ascending
//   weights  in/out  [n_columns][n_rows], 0 for NaN; they become their running sums
//   shares   in      [n_shares], from 0 to 1
//   found    out     [n_columns][n_shares]
#include "device/prelude.cuh"

extern "C" __global__ void weighted_percentiles(
    const real* values, real* weights, int64 n_rows, const real* shares, int64 n_shares,
    int64 average, double epsilon, real* found) {
  values += blockIdx.x * n_rows;
  real* cdf = weights + blockIdx.x * n_rows;
  if (!threadIdx.x) {
    real total = 0;
#pragma unroll 8
    for (int64 i = 0; i < n_rows; ++i) cdf[i] = total += cdf[i];
  }
  __syncthreads();
  const auto first_where = [&](auto holds) {
    int64 low = 0;
    for (int64 high = n_rows; low < high;) {
      const int64 middle = (low + high) / 2;
      if (holds(cdf[middle]))
        high = middle;
      else
        low = middle + 1;
    }
    return low;
  };
  for (int64 i = threadIdx.x; i < n_shares; i += BLOCK_THREADS) {
    // Rounded here, or the compiler would fuse the product with the subtraction below.
    const real wanted = __dmul_rn(shares[i], cdf[n_rows - 1]);
    const int64 rank =
        min(first_where([&](real sum) { return sum >= wanted && sum > 0; }), n_rows - 1);
    const int64 next = first_where([&](real sum) { return sum > cdf[rank]; });
    const bool is_between = average && cdf[rank] - wanted <= epsilon && next < n_rows;
    found[blockIdx.x * n_shares + i] =
        is_between ? (values[rank] + values[next]) / 2 : values[rank];
  }
}
