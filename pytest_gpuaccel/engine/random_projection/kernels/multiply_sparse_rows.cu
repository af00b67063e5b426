// The product of two CSR matrices, as a dense one. Each entry's terms are rounded and added in
// SciPy's order, so the same ones cancel exactly. A warp takes one row of the left matrix, and its
// lanes share each row of the right one. Blocks do not cooperate.
//   left     in      [n_rows][right's rows]
//   right    in      with distinct columns in each row
//   product  in/out  [n_rows][right.width], to which it adds the terms of each left row's stored
//                    values from `first` up to `end`
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"

extern "C" __global__ void multiply_sparse_rows(
    MatrixView<real> left, int64 n_rows, MatrixView<real> right, int64 first, int64 end,
    real* product) {
  const int64 row = GLOBAL_THREAD / WARP_SIZE;
  if (row >= n_rows) return;
  const RowView<real> factors = left.row(row);
  real* sums = product + row * right.width;
  for (int i = first; i < factors.size && i < end; ++i) {
    const RowView<real> terms = right.row(factors.indices[i]);
    // `__dmul_rn` is never fused with the sum.
    for (int j = LANE; j < terms.size; j += WARP_SIZE)
      sums[terms.indices[j]] += (real)__dmul_rn(factors.values[i], terms.values[j]);
    __syncwarp();  // another lane may add to the same entry next
  }
}
