// found[column][i] = the quantile q[i] of a sorted column, interpolated between its two nearest
// values. A thread takes one of them. Blocks do not cooperate.
//   values, indptr  in   the columns' stored values, as in sorted_column.cuh
//   q               in   [n_quantiles], from 0 to 1
//   found           out  [n_columns][n_quantiles]
#include "device/prelude.cuh"
#include "sorted_column.cuh"

extern "C" __global__ void column_quantiles(
    const double* values, const int64* indptr, int64 n_columns, int64 n_rows, const double* q,
    int64 n_quantiles, double* found) {
  if (GLOBAL_THREAD >= n_columns * n_quantiles) return;
  const SortedColumn column(values, indptr, GLOBAL_THREAD / n_quantiles, n_rows);
  const int64 size = column.stored + column.zeros, before_zeros = column.up_to(0);
  if (!size) {
    found[GLOBAL_THREAD] = NOT_A_NUMBER;
    return;
  }
  const auto at = [&](int64 rank) {
    if (rank < before_zeros) return column.values[rank];
    return rank < before_zeros + column.zeros ? 0.0 : column.values[rank - column.zeros];
  };
  const double position = q[GLOBAL_THREAD % n_quantiles] * (size - 1);
  const int64 rank = position;
  const double low = at(rank), high = at(min(rank + 1, size - 1)), fraction = position - rank;
  // Halves cannot overflow, and round a median as the mean of the two does.
  found[GLOBAL_THREAD] = fraction == 0.5 ? low / 2 + high / 2
                         : fraction      ? low + (high - low) * fraction
                                         : low;
}
