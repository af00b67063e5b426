// found[column] = the least of the commonest values of a sorted column.
// A block takes a column, and a thread the runs of equal values that begin at its indices.
//   values, indptr  in   the columns' stored values, as in sorted_column.cuh
//   found           out  [gridDim.x]
#include "device/prelude.cuh"
#include "sorted_column.cuh"

struct Run {
  double value;
  int64 length;

  DEVICE void keep_better(Run other) {
    if (other.length > length || (other.length == length && other.value < value)) *this = other;
  }
};

extern "C" __global__ void column_modes(
    const double* values, const int64* indptr, int64 n_rows, double* found) {
  __shared__ Run best[BLOCK_THREADS];
  const SortedColumn column(values, indptr, blockIdx.x, n_rows);
  Run own = {column.zeros ? 0 : NOT_A_NUMBER, column.zeros};
  for (int64 i = threadIdx.x; i < column.stored; i += BLOCK_THREADS) {
    const double value = column.values[i];
    if (i && column.values[i - 1] == value) continue;
    const bool is_alone = i + 1 == column.stored || column.values[i + 1] != value;
    own.keep_better({value, (is_alone ? 1 : column.up_to(value) - i) + (value ? 0 : column.zeros)});
  }
  best[threadIdx.x] = own;
  __syncthreads();
  if (threadIdx.x) return;
  for (int thread = 1; thread < BLOCK_THREADS; ++thread) own.keep_better(best[thread]);
  found[blockIdx.x] = own.value;
}
