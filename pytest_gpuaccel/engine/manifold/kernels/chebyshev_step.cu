// One step of the three-term recurrence of Chebyshev polynomials, for a CSR matrix S and a block of
// vectors:
//
//   next = scale (S current - center current) - previous
//
// A thread takes one entry, so adjacent threads read adjacent values of a row of `current`.
//
//   values, indices, indptr  in      S, which is square
//   current                  in      [n_rows][n_vectors]
//   previous                 in/out  [n_rows][n_vectors], which becomes `next`
#include "device/prelude.cuh"

extern "C" __global__ void chebyshev_step(
    const double* __restrict__ values, const int* __restrict__ indices,
    const int64* __restrict__ indptr, int64 n_rows, int64 n_vectors, double center, double scale,
    const double* __restrict__ current, double* previous) {
  const int64 entry = GLOBAL_THREAD, row = entry / n_vectors, vector = entry % n_vectors;
  if (row >= n_rows) return;
  double sum = -center * current[entry];
#pragma unroll 4
  for (int64 i = indptr[row]; i < indptr[row + 1]; ++i) {
    sum += values[i] * current[indices[i] * n_vectors + vector];
  }
  previous[entry] = scale * sum - previous[entry];
}
