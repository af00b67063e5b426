// The kernel function between a few dense rows and each support vector, with no matrix product.
// A warp takes one pair, and its lanes stride over the columns. Blocks do not cooperate.
//
//   X        in   [n_rows][n_columns]
//   origin   in   [n_columns], which has been subtracted from `vectors`; or null
//   vectors  in   [n_vectors][n_columns]
//   values   out  [n_rows][n_vectors]
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "kernel_function.cuh"

extern "C" __global__ void kernel_values(
    const double* __restrict__ X, int64 n_rows, int64 n_columns, const double* __restrict__ origin,
    const double* __restrict__ vectors, int64 n_vectors, KernelParameters parameters,
    double* values) {
  const int64 pair = GLOBAL_THREAD / WARP_SIZE, row = pair % n_rows, vector = pair / n_rows;
  if (vector >= n_vectors) return;
  double sum = 0;
#pragma unroll 4
  for (int64 j = LANE; j < n_columns; j += WARP_SIZE) {
    const double x = X[row * n_columns + j] - (origin ? origin[j] : 0);
    const double y = vectors[vector * n_columns + j];
    sum += parameters.kind == RBF ? (x - y) * (x - y) : x * y;
  }
  sum = warp_sum(sum);
  if (LANE == 0) values[row * n_vectors + vector] = kernel_function(parameters, sum);
}
