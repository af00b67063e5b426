// Distances in float64 between rows that can be sparse. A thread takes one pair, and merges the
// two rows' columns.
//
//   X          in   [n_x] rows
//   Y          in   [n_y] rows; or where `n_y` is 0, [n_x] rows, each paired with its row of X
//   term       in   a `Term` to which a column of two zeros adds nothing
//   distances  out  [n_x][n_y], or [n_x]
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "terms.cuh"

extern "C" __global__ void merged_distances(
    MatrixView<real> X, int64 n_x, MatrixView<real> Y, int64 n_y, int64 term, double power,
    int64 is_squared, double* distances) {
  const int64 pair = GLOBAL_THREAD, row = n_y ? pair / n_y : pair;
  if (row >= n_x) return;
  const RowView<real> x = X.row(row), y = Y.row(n_y ? pair % n_y : pair);
  double sum = 0;
  for (int i = 0, j = 0; i < x.size || j < y.size;) {
    const bool in_x = j == y.size || (i < x.size && x.column(i) <= y.column(j));
    const bool in_y = i == x.size || (j < y.size && y.column(j) <= x.column(i));
    sum = add_term<double>(Term(term), sum, in_x ? x.values[i] : 0, in_y ? y.values[j] : 0, power);
    i += in_x;
    j += in_y;
  }
  distances[pair] = sum_to_distance(Term(term), sum, power, is_squared);
}
