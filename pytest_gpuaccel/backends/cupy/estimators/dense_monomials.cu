// out[row][term] = the product of the row's values in the columns factors[term], where -1 is none.
// A thread takes one entry of `out`, which lies by row, or with `by_column` by column.
// Blocks do not cooperate.
extern "C" __global__ void dense_monomials(
    const real* __restrict__ X, count rows, count width, const int* __restrict__ factors, count terms,
    count degree, count by_column, real* out) {
  if (THREAD >= rows * terms) return;
  const count row = by_column ? THREAD % rows : THREAD / terms;
  const int* own = factors + (by_column ? THREAD / rows : THREAD % terms) * degree;
  real product = 1;
  for (int i = degree - 1; i >= 0; --i)  // last first, which rounds as scikit-learn does
    if (own[i] >= 0) product *= X[row * width + own[i]];
  out[THREAD] = product;
}
