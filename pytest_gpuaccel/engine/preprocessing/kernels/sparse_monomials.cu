// The monomials of sparse rows, as CSR: by degree, and within one in the order of their columns.
// A thread takes one stored value of the result. It works out which of the row's values it
// multiplies, and from their columns its own. Blocks do not cooperate.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"

// How many monomials of a degree there are in so many variables. No step exceeds the result by
// much.
DEVICE int64 monomials(int64 variables, int degree, bool repeats) {
  const int64 top = repeats ? variables + degree - 1 : variables;
  if (degree && top < degree) return 0;
  int64 ways = 1;
  for (int i = 1; i <= degree; ++i)
    ways = ways / i * (top - degree + i) + ways % i * (top - degree + i) / i;
  return ways;
}

extern "C" __global__ void sparse_monomials(
    const real* values, const int* columns, const int64* starts, int64 width, int64 has_bias,
    int64 least_degree, int64 repeats, const int64* __restrict__ rows,
    const int64* __restrict__ out_starts, int64 size, real* out_values, int64* out_columns) {
  if (GLOBAL_THREAD >= size) return;
  const RowView<real> row =
      MatrixView<real>{values, columns, starts, width}.row(rows[GLOBAL_THREAD]);
  int64 rank = GLOBAL_THREAD - out_starts[rows[GLOBAL_THREAD]], column = 0;
  int degree = has_bias ? 0 : least_degree;
  for (int64 ways; rank >= (ways = monomials(row.size, degree, repeats));) {
    rank -= ways;
    column += monomials(width, degree, repeats);
    degree = degree ? degree + 1 : least_degree;
  }
  real product = 1;
  for (int i = 0, least_column = 0; degree; --degree) {
    for (int64 ways; rank >= (ways = monomials(row.size - i - !repeats, degree - 1, repeats)); ++i)
      rank -= ways;
    product *= row.values[i];
    // Those that begin at an earlier column come first.
    column += monomials(width - least_column, degree, repeats) -
              monomials(width - row.indices[i], degree, repeats);
    least_column = row.indices[i] + !repeats;
    i += !repeats;
  }
  out_values[GLOBAL_THREAD] = product;
  out_columns[GLOBAL_THREAD] = column;
}
