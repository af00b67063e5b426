// The entries of `left` times the transpose of `right`, only where a CSR matrix stores a value.
// A thread takes one such entry. Blocks do not cooperate.
//   rows, columns  in   [n_entries], each entry's place
//   left, right    in   [any][n_components]
//   products       out  [n_entries]
#include "device/prelude.cuh"

extern "C" __global__ void sampled_products(
    const int* __restrict__ rows, const int* __restrict__ columns, int64 n_entries,
    const real* __restrict__ left, const real* __restrict__ right, int64 n_components,
    real* products) {
  const int64 entry = GLOBAL_THREAD;
  if (entry >= n_entries) return;
  const real *a = left + rows[entry] * n_components, *b = right + columns[entry] * n_components;
  real sum = 0;
#pragma unroll 4
  for (int64 r = 0; r < n_components; ++r) sum += a[r] * b[r];
  products[entry] = sum;
}
