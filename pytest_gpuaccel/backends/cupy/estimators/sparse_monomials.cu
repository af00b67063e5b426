// The monomials of sparse rows, as CSR: by degree, and within one in the order of their columns.
// A thread takes one stored value of the result. It works out which of the row's values it
// multiplies, and from their columns its own. Blocks do not cooperate.
#include "../numerics/rows.cuh"

// How many monomials of a degree there are in so many variables. No step exceeds the result by much.
DEVICE count monomials(count variables, int degree, bool repeats) {
  const count top = repeats ? variables + degree - 1 : variables;
  if (degree && top < degree) return 0;
  count ways = 1;
  for (int i = 1; i <= degree; ++i) ways = ways / i * (top - degree + i) + ways % i * (top - degree + i) / i;
  return ways;
}

extern "C" __global__ void sparse_monomials(
    const real* values, const int* columns, const count* starts, count width, count has_bias,
    count least_degree, count repeats, const count* __restrict__ rows, const count* __restrict__ out_starts,
    count size, real* out_values, count* out_columns) {
  if (THREAD >= size) return;
  const Row<real> row = Matrix<real>{values, columns, starts, width}.row(rows[THREAD]);
  count rank = THREAD - out_starts[rows[THREAD]], column = 0;
  int degree = has_bias ? 0 : least_degree;
  for (count ways; rank >= (ways = monomials(row.size, degree, repeats));) {
    rank -= ways;
    column += monomials(width, degree, repeats);
    degree = degree ? degree + 1 : least_degree;
  }
  real product = 1;
  for (int i = 0, least_column = 0; degree; --degree) {
    for (count ways; rank >= (ways = monomials(row.size - i - !repeats, degree - 1, repeats)); ++i) rank -= ways;
    product *= row.values[i];
    // Those that begin at an earlier column come first.
    column += monomials(width - least_column, degree, repeats) - monomials(width - row.columns[i], degree, repeats);
    least_column = row.columns[i] + !repeats;
    i += !repeats;
  }
  out_values[THREAD] = product;
  out_columns[THREAD] = column;
}
