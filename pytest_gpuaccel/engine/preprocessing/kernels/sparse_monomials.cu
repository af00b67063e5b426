// The monomials of sparse rows, as CSR: by degree, and within one in the order of their columns.
// A thread takes one stored value of the result. From its rank in its row it works out which of the
// row's values it multiplies, and from their columns its own. Blocks do not cooperate.
//   X            in   a CSR matrix
//   has_powers   in   whether a term may repeat a column
//   rows         in   [nnz], the row of each value of the result
//   out_indptr   in   [rows of X + 1]
//   out_values   out  [nnz]
//   out_indices  out  [nnz]
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"

// How many monomials of a degree there are in so many variables. No step exceeds the result by
// much.
DEVICE int64 n_monomials(int64 n_variables, int degree, bool has_powers) {
  const int64 top = has_powers ? n_variables + degree - 1 : n_variables;
  if (degree && top < degree) return 0;
  int64 n_terms = 1;
  for (int i = 1; i <= degree; ++i)
    n_terms = n_terms / i * (top - degree + i) + n_terms % i * (top - degree + i) / i;
  return n_terms;
}

extern "C" __global__ void sparse_monomials(
    MatrixView<real> X, int64 has_bias, int64 min_degree, int64 has_powers,
    const int64* __restrict__ rows, const int64* __restrict__ out_indptr, int64 nnz,
    real* out_values, int64* out_indices) {
  if (GLOBAL_THREAD >= nnz) return;
  const RowView<real> row = X.row(rows[GLOBAL_THREAD]);
  int64 rank = GLOBAL_THREAD - out_indptr[rows[GLOBAL_THREAD]], column = 0;
  int degree = has_bias ? 0 : min_degree;
  for (int64 n_terms; rank >= (n_terms = n_monomials(row.size, degree, has_powers));) {
    rank -= n_terms;
    column += n_monomials(X.width, degree, has_powers);
    degree = degree ? degree + 1 : min_degree;
  }
  real product = 1;
  for (int i = 0, min_column = 0; degree; --degree) {
    for (int64 n_terms;
         rank >= (n_terms = n_monomials(row.size - i - !has_powers, degree - 1, has_powers)); ++i)
      rank -= n_terms;
    product *= row.values[i];
    // Those that begin at an earlier column come first.
    column += n_monomials(X.width - min_column, degree, has_powers) -
              n_monomials(X.width - row.indices[i], degree, has_powers);
    min_column = row.indices[i] + !has_powers;
    i += !has_powers;
  }
  out_values[GLOBAL_THREAD] = product;
  out_indices[GLOBAL_THREAD] = column;
}
