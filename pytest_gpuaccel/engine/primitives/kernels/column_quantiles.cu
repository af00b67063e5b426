// found[column][i] = the quantile shares[i] of a sorted column, between its two nearest values.
// A thread takes one of them. Blocks do not cooperate.
#include "device/prelude.cuh"
#include "sorted_column.cuh"

extern "C" __global__ void column_quantiles(
    const double* values, const int64* starts, int64 columns, int64 rows, const double* shares,
    int64 share_count, double* found) {
  if (GLOBAL_THREAD >= columns * share_count) return;
  const SortedColumn column(values, starts, GLOBAL_THREAD / share_count, rows);
  const int64 size = column.stored + column.zeros, before_zeros = column.up_to(0);
  if (!size) {
    found[GLOBAL_THREAD] = NOT_A_NUMBER;
    return;
  }
  const auto at = [&](int64 rank) {
    if (rank < before_zeros) return column.values[rank];
    return rank < before_zeros + column.zeros ? 0.0 : column.values[rank - column.zeros];
  };
  const double place = shares[GLOBAL_THREAD % share_count] * (size - 1);
  const int64 rank = place;
  const double low = at(rank), high = at(min(rank + 1, size - 1)), beyond = place - rank;
  // Halves cannot overflow, and round a median as the mean of the two does.
  found[GLOBAL_THREAD] = beyond == 0.5 ? low / 2 + high / 2
                         : beyond      ? low + (high - low) * beyond
                                       : low;
}
