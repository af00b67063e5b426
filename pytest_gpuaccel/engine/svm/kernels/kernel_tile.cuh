// The kernel function between the dense rows of a tile; see tiles.cuh. The values are rounded to
// float32, as libsvm keeps them, and are the same whichever of two rows comes first.
// VARIANT 1 is for RBF, whose distances come from differences, so that nothing cancels.
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/tiles.cuh"
#include "kernel_function.cuh"

// Not inlined, since a tile would hold 64 copies of each function.
__device__ __noinline__ float function_of_product(KernelParameters parameters, real product) {
  return kernel_function(parameters, product);
}

// Calls `use(i, j, value)` for each of the thread's 8 x 8 pairs.
template <class Use>
DEVICE void for_kernel_tile(
    const GatheredRows& a, const GatheredRows& b, int n_columns, const KernelParameters& parameters,
    Use use) {
  real sums[THREAD_TILE][THREAD_TILE] = {};
  accumulate_tile(a, b, n_columns, sums, [](real sum, real x, real y) {
    return VARIANT ? fma(x - y, x - y, sum) : fma(x, y, sum);
  });
  const real factor = -parameters.gamma;
#pragma unroll
  for (int i = 0; i < THREAD_TILE; ++i) {
#pragma unroll
    for (int j = 0; j < THREAD_TILE; ++j) {
      use(i, j,
          VARIANT ? (float)exp(factor * sums[i][j]) : function_of_product(parameters, sums[i][j]));
    }
  }
}
