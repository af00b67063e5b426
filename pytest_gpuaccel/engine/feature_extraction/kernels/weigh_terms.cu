// Multiplies a CSR matrix's columns by weights, and then divides each row by its norm.
// A thread takes one row, and adds and rounds as scikit-learn does, so that all digits agree.
// Blocks do not cooperate.
//   values   in/out  the stored values
//   indices  in      their columns
//   indptr   in      [n_rows + 1]
//   weights  in      [n_columns], or null
//   power    in      1 or 2, that of the norm, or 0 for none
#include "device/prelude.cuh"

extern "C" __global__ void weigh_terms(
    real* values, const int* indices, const int64* indptr, int64 n_rows, const double* weights,
    int64 power) {
  if (GLOBAL_THREAD >= n_rows) return;
  const int64 first = indptr[GLOBAL_THREAD], end = indptr[GLOBAL_THREAD + 1];
  double norm = 0;
  for (int64 i = first; i < end; ++i) {
    // This product is never fused with a sum.
    if (weights) values[i] = __dmul_rn(values[i], weights[indices[i]]);
    norm += power == 2 ? (double)(real)__dmul_rn(values[i], values[i]) : fabs((double)values[i]);
  }
  if (power == 0 || norm == 0) return;
  if (power == 2) norm = sqrt(norm);
  for (int64 i = first; i < end; ++i) values[i] = values[i] / norm;
}
