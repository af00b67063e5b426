// Adds the dot products of the rows of one matrix, dense or CSR, with those of a CSC matrix.
// A block takes one row of the first, and its columns in turn, so that the sums repeat exactly.
// Its threads share out the other matrix's entries in that column.
//
//   values, indices, indptr  in      the first matrix, of `width` columns, as in matrix.cuh
//   row_indices              in      [blocks], the rows to take, or null for all
//   other_values             in      [nnz]
//   other_indices            in      [nnz]
//   other_indptr             in      [width + 1]
//   products                 in/out  [blocks][n_other_rows]
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"

extern "C" __global__ void sparse_dots(
    const double* __restrict__ values, const int* __restrict__ indices,
    const int64* __restrict__ indptr, int64 width, const int64* __restrict__ row_indices,
    const double* __restrict__ other_values, const int* __restrict__ other_indices,
    const int64* __restrict__ other_indptr, int64 n_other_rows, double* products) {
  const int64 i = blockIdx.x;
  const RowView<double> row =
      MatrixView<double>{values, indices, indptr, width}.row(row_indices ? row_indices[i] : i);
  double* sums = products + i * n_other_rows;
  for (int entry = 0; entry < row.size; ++entry) {
    const double value = row.values[entry];
    if (value == 0) continue;
    const int column = row.column(entry);
    for (int64 at = other_indptr[column] + threadIdx.x; at < other_indptr[column + 1];
         at += BLOCK_THREADS) {
      sums[other_indices[at]] += value * other_values[at];
    }
    __syncthreads();
  }
}
