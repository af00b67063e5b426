// Copies a CSR matrix, and ends each row with `value` in the column `new_column`.
// A warp takes one row, and one more warp writes the last of `new_indptr`. Blocks do not cooperate.
//
//   values, indices          in   [nnz]
//   indptr                   in   [n_rows + 1]
//   new_values, new_indices  out  [nnz + n_rows]
//   new_indptr               out  [n_rows + 1]
#include "device/prelude.cuh"

extern "C" __global__ void append_column(
    const double* __restrict__ values, const int* __restrict__ indices,
    const int64* __restrict__ indptr, int64 n_rows, int64 new_column, double value,
    double* new_values, int* new_indices, int64* new_indptr) {
  const int64 row = GLOBAL_THREAD / WARP_SIZE;
  if (row > n_rows) return;
  if (GLOBAL_THREAD % WARP_SIZE == 0) new_indptr[row] = indptr[row] + row;
  if (row == n_rows) return;
  const int64 end = indptr[row + 1];
  for (int64 i = indptr[row] + GLOBAL_THREAD % WARP_SIZE; i <= end; i += WARP_SIZE) {
    new_values[i + row] = i < end ? values[i] : value;
    new_indices[i + row] = i < end ? indices[i] : new_column;
  }
}
