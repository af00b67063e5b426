// Writes rows of a CSR matrix into a dense one. A warp takes one row. Blocks do not cooperate.
//   values, indices, indptr  in   the CSR matrix
//   chosen                   in   [n_rows], which of its rows to take; or null for all in order
//   dense                    out  [n_rows][n_columns], zero before
#include "device/prelude.cuh"

extern "C" __global__ void densify_rows(
    const real* __restrict__ values, const int* __restrict__ indices,
    const int64* __restrict__ indptr, const int64* __restrict__ chosen, int64 n_rows,
    int64 n_columns, real* dense) {
  const int64 out_row = GLOBAL_THREAD / WARP_SIZE;
  if (out_row >= n_rows) return;
  const int64 row = chosen ? chosen[out_row] : out_row;
  for (int64 i = indptr[row] + GLOBAL_THREAD % WARP_SIZE; i < indptr[row + 1]; i += WARP_SIZE)
    dense[out_row * n_columns + indices[i]] = values[i];
}
