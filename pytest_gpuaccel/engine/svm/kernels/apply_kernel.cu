// Turns the dot products of rows x and y of two matrices into the SVM's kernel function, with
// |x|^2 + |y|^2 - 2 x.y for the squared distance.
//
// Without a `cache` it works in place. With one, row i is row row_indices[i] of the second matrix,
// and its values go to the cache as float32, as libsvm keeps them.
// A block takes SPAN adjacent values of one row. Blocks do not cooperate.
//
//   products        in/out  [n_rows][n_columns]
//   row_squares     in      |x|^2, for RBF: [n_rows], or with a cache [n_columns]
//   column_squares  in      |y|^2, for RBF: [n_columns]
//   row_indices     in      [n_rows], with a cache
//   slots           in      [n_rows], the row of the cache for each
//   cache           out     [n_slots][n_columns], or null
//   diagonal        out     [n_columns], with a cache: each row's value with itself, in float64
#include "device/prelude.cuh"
#include "kernel_function.cuh"

constexpr int SPAN = 8 * BLOCK_THREADS;

extern "C" __global__ void apply_kernel(
    double* products, int64 n_columns, KernelParameters parameters,
    const double* __restrict__ row_squares, const double* __restrict__ column_squares,
    const int64* __restrict__ row_indices, const int64* __restrict__ slots, float* cache,
    double* diagonal) {
  const int64 kind = parameters.kind;
  const unsigned n_spans = (n_columns + SPAN - 1) / SPAN;
  const int64 i = blockIdx.x / n_spans, first = blockIdx.x % n_spans * (int64)SPAN;
  const int64 itself = cache ? row_indices[i] : -1, end = min(first + SPAN, n_columns);
  const double square = kind == RBF ? row_squares[cache ? itself : i] : 0;
  double* row = products + i * n_columns;
  float* cached_row = cache ? cache + slots[i] * n_columns : nullptr;
#pragma unroll 4
  for (int64 j = first + threadIdx.x; j < end; j += BLOCK_THREADS) {
    double value = row[j];
    if (kind == RBF) {
      // Rounding may leave it below zero. An overflow must stay NaN.
      const double distance = square + column_squares[j] - 2 * (j == itself ? square : value);
      value = distance < 0 ? 0 : distance;
    }
    value = kernel_function(parameters, value);
    if (j == itself) diagonal[j] = value;
    if (cache) {
      cached_row[j] = value;
    } else {
      row[j] = value;
    }
  }
}
