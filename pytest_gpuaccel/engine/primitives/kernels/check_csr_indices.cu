// Checks the column indices of a CSR matrix. A warp takes one row. Blocks do not cooperate.
//   indices  in   [nnz]
//   indptr   in   [n_rows + 1]
//   faults   out  [2], zero before: whether an index is out of range, and whether a row's indices
//   are
//                 not strictly ascending
#include "device/prelude.cuh"

extern "C" __global__ void check_csr_indices(
    const int* __restrict__ indices, const int64* __restrict__ indptr, int64 n_rows,
    int64 n_columns, int* faults) {
  const int64 row = GLOBAL_THREAD / WARP_SIZE;
  if (row >= n_rows) return;
  const int64 first = indptr[row], end = indptr[row + 1];
  bool is_out_of_range = false, is_unsorted = false;
#pragma unroll 4
  for (int64 i = first + GLOBAL_THREAD % WARP_SIZE; i < end; i += WARP_SIZE) {
    const int column = indices[i];
    is_out_of_range |= column < 0 || column >= n_columns;
    is_unsorted |= i > first && column <= indices[i - 1];
  }
  if (is_out_of_range) faults[0] = 1;
  if (is_unsorted) faults[1] = 1;
}
