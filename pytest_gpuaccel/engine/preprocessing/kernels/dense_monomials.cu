// out[row][term] = the product of the row's values in the columns factors[term].
// A thread takes one entry of `out`. Blocks do not cooperate.
//   X        in   [n_rows][n_columns]
//   factors  in   [n_terms][degree], with -1 after a term's last column
//   out      out  [n_rows][n_terms], or its transpose with `by_column`
#include "device/prelude.cuh"

extern "C" __global__ void dense_monomials(
    const real* __restrict__ X, int64 n_rows, int64 n_columns, const int* __restrict__ factors,
    int64 n_terms, int64 degree, int64 by_column, real* out) {
  if (GLOBAL_THREAD >= n_rows * n_terms) return;
  const int64 row = by_column ? GLOBAL_THREAD % n_rows : GLOBAL_THREAD / n_terms;
  const int* own =
      factors + (by_column ? GLOBAL_THREAD / n_rows : GLOBAL_THREAD % n_terms) * degree;
  real product = 1;
  for (int i = degree - 1; i >= 0; --i)  // last first, which rounds as scikit-learn does
    if (own[i] >= 0) product *= X[row * n_columns + own[i]];
  out[GLOBAL_THREAD] = product;
}
