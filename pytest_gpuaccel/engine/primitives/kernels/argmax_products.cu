// best[row] = the first class with the largest X[row] . coef[class] + bias[class].
// A warp takes one row, and its lanes stride over the columns. Blocks do not cooperate.
//   X     in   [n_rows][n_columns]
//   coef  in   [n_classes][n_columns]
//   bias  in   [n_classes]
//   best  out  [n_rows]
#include "device/prelude.cuh"
#include "reduce.cuh"

extern "C" __global__ void argmax_products(
    const real* __restrict__ X, int64 n_rows, int64 n_columns, const real* __restrict__ coef,
    const real* __restrict__ bias, int64 n_classes, int* best) {
  const int64 row = GLOBAL_THREAD / WARP_SIZE;
  if (row >= n_rows) return;
  real largest = 0;
  int argmax = 0;
  for (int k = 0; k < n_classes; ++k) {
    real product = 0;
#pragma unroll 4
    for (int64 j = LANE; j < n_columns; j += WARP_SIZE) {
      product += X[row * n_columns + j] * coef[k * n_columns + j];
    }
    const real score = warp_sum(product) + bias[k];
    if (k == 0 || score > largest) {
      largest = score;
      argmax = k;
    }
  }
  if (LANE == 0) best[row] = argmax;
}
