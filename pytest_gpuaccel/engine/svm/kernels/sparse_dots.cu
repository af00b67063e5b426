// Adds to products[i][j] the product of row i, or chosen[i], of one matrix, dense or sparse, and
// row j of a sparse one, which is given by column. A block takes one i, and its columns in turn, so
// the sums repeat exactly; its threads share out the other matrix's entries in that column.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"

extern "C" __global__ void sparse_dots(
    const double* __restrict__ values, const int* __restrict__ columns,
    const int64* __restrict__ starts, int64 width, const int64* __restrict__ chosen,
    const double* __restrict__ other_values, const int* __restrict__ other_rows,
    const int64* __restrict__ other_starts, int64 others, double* products) {
  const int64 i = blockIdx.x;
  const RowView<double> row =
      MatrixView<double>{values, columns, starts, width}.row(chosen ? chosen[i] : i);
  double* sums = products + i * others;
  for (int entry = 0; entry < row.size; ++entry) {
    const double value = row.values[entry];
    if (value == 0) continue;
    const int column = row.column(entry);
    for (int64 at = other_starts[column] + threadIdx.x; at < other_starts[column + 1];
         at += BLOCK_THREADS)
      sums[other_rows[at]] += value * other_values[at];
    __syncthreads();
  }
}
