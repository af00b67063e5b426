// Divides each row by its norm, unless that is under `min_norm`.
// `threads_per_row` adjacent threads, a power of two up to a warp, take a row. Blocks do not
// cooperate.
//   values  in/out  [n_rows][n_columns], or the stored values of a CSR matrix
//   indptr  in      [n_rows + 1], or null for dense rows
#include "device/prelude.cuh"

enum Norm { L1, L2, MAX };

extern "C" __global__ void normalize_rows(
    real* values, const int64* indptr, int64 n_rows, int64 n_columns, int64 norm, double min_norm,
    int64 threads_per_row) {
  const int64 row = min(GLOBAL_THREAD / threads_per_row, n_rows - 1);
  const int64 first = (indptr ? indptr[row] : row * n_columns) + GLOBAL_THREAD % threads_per_row;
  // Spare threads stay, with nothing to do, because every thread of a warp must reach the shuffles.
  const int64 end = GLOBAL_THREAD / threads_per_row >= n_rows ? 0
                    : indptr                                  ? indptr[row + 1]
                                                              : (row + 1) * n_columns;
  const auto combine = [&](double a, double b) { return norm == MAX ? fmax(a, b) : a + b; };
  double row_norm = 0;
  for (int64 i = first; i < end; i += threads_per_row) {
    const double value = fabs((double)values[i]);
    row_norm = combine(row_norm, norm == L2 ? value * value : value);
  }
  for (int flip = threads_per_row / 2; flip; flip /= 2)
    row_norm = combine(row_norm, __shfl_xor_sync(FULL_MASK, row_norm, flip));
  if (norm == L2) row_norm = sqrt(row_norm);
  if (row_norm == 0 || row_norm < min_norm) return;
  for (int64 i = first; i < end; i += threads_per_row) values[i] /= row_norm;
}
