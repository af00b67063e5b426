// The product of a CSR matrix and a dense one, as partial products that add up to it.
// `threads_per_row` adjacent threads take one entry of `partials`, and every `n_partials`-th run of
// the row's values. With no atomics, the result repeats exactly. Blocks do not cooperate.
//   values, indices, indptr  in   the CSR matrix
//   right                    in   [columns][n_outputs]; or with `labels`, [columns]
//   labels                   in   [columns], the one output in which each row of `right` is not
//                                 zero; or null
//   partials                 out  [n_partials][n_rows][n_outputs]
#include "device/prelude.cuh"

extern "C" __global__ void sparse_product(
    const real* __restrict__ values, const int* __restrict__ indices,
    const int64* __restrict__ indptr, int64 n_rows, const double* __restrict__ right,
    const int* __restrict__ labels, int64 n_outputs, int64 threads_per_row, int64 n_partials,
    double* partials) {
  const int64 entry = GLOBAL_THREAD / threads_per_row, rank = GLOBAL_THREAD % threads_per_row;
  const int64 output = entry % n_outputs, row = entry / n_outputs % n_rows,
              partial = entry / n_outputs / n_rows;
  // Spare threads add nothing, and stay, because every thread of a warp must reach the shuffles.
  const int64 end = partial < n_partials ? indptr[row + 1] : 0;
  double sum = 0;
#pragma unroll 4
  for (int64 i = indptr[row] + partial * threads_per_row + rank; i < end;
       i += n_partials * threads_per_row) {
    const int64 column = indices[i];
    if (!labels)
      sum += values[i] * right[column * n_outputs + output];
    else if (labels[column] == output)
      sum += values[i] * right[column];
  }
  for (int flip = threads_per_row / 2; flip; flip /= 2)
    sum += __shfl_xor_sync(FULL_MASK, sum, flip);
  if (rank == 0 && partial < n_partials) partials[entry] = sum;
}
