// Finds where the Huber loss turns from quadratic to linear: a weighted quantile of the absolute
// errors. It is one block.
//
// errors   in   [n_rows]
// order    in   [n_rows]: the rows by ascending error
// weights  in   [n_rows], or null for ones
// delta    out  [1]
#include "device/prelude.cuh"
#include "weighted_quantile.cuh"

extern "C" __global__ void huber_delta(
    const double* __restrict__ errors, const int64* __restrict__ order,
    const double* __restrict__ weights, int64 n_rows, double fraction, double* delta) {
  const auto weight_at = [&](int i) { return weights[order[i]]; };
  const int position = quantile_position((int)n_rows, weight_at, fraction, !weights);
  if (threadIdx.x == 0) *delta = errors[order[position]];
}
