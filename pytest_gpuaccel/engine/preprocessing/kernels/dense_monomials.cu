// out[row][term] = the product of the row's values in the columns factors[term], where -1 is none.
// A thread takes one entry of `out`, which lies by row, or with `by_column` by column.
// Blocks do not cooperate.
#include "device/prelude.cuh"

extern "C" __global__ void dense_monomials(
    const real* __restrict__ X, int64 rows, int64 width, const int* __restrict__ factors,
    int64 terms, int64 degree, int64 by_column, real* out) {
  if (GLOBAL_THREAD >= rows * terms) return;
  const int64 row = by_column ? GLOBAL_THREAD % rows : GLOBAL_THREAD / terms;
  const int* own = factors + (by_column ? GLOBAL_THREAD / rows : GLOBAL_THREAD % terms) * degree;
  real product = 1;
  for (int i = degree - 1; i >= 0; --i)  // last first, which rounds as scikit-learn does
    if (own[i] >= 0) product *= X[row * width + own[i]];
  out[GLOBAL_THREAD] = product;
}
