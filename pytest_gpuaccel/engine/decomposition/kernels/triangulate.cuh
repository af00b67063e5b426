// The R of a QR factorization by one block. Modified Gram-Schmidt gives it as accurately as
// Householder's reflections do (Bjorck and Paige, 1992), whatever the scales of the columns.
#pragma once
#include "device/prelude.cuh"

// The threads' places when each of `n_items` sums has `length` terms. Adjacent threads take
// adjacent items, and several share one item's terms.
struct Place {
  int item, part, n_parts, n_items;

  DEVICE Place(int items, int length) {
    n_items = items, item = threadIdx.x % items, part = threadIdx.x / items;
    n_parts = min(BLOCK_THREADS / items, (length + 3) / 4);
  }
  DEVICE bool has_work() const { return part < n_parts; }
  // Adds up an item's parts in a fixed order, from one value for each thread.
  DEVICE double total(const double* by_thread, int of) const {
    double sum = 0;
    for (int p = 0; p < n_parts; ++p) sum += by_thread[p * n_items + of];
    return sum;
  }
};

// It overwrites A, which is [height][width], and sets R[i * row_step + j * column_step].
// `width` is at most BLOCK_THREADS. It ends with a barrier.
DEVICE void triangulate(
    double* A, int height, int width, double* R, int row_step, int column_step) {
  __shared__ double products[BLOCK_THREADS];
  constexpr double NEAR_UNDERFLOW = 1e-290;
  const Place place(width, height);
  const int column = place.item;
  for (int pivot = 0; pivot < width; ++pivot) {
    const bool takes_part = place.has_work() && column >= pivot;
    double own = 0, entry = 0;
    if (takes_part) {
#pragma unroll 4
      for (int row = place.part; row < height; row += place.n_parts)
        own += A[row * width + pivot] * A[row * width + column];
    }
    products[threadIdx.x] = own;
    __syncthreads();
    const double square = takes_part ? place.total(products, pivot) : 0;
    if (!(square < NEAR_UNDERFLOW)) {  // NaN goes on, for the host to find
      const double product = place.total(products, column), share = product / square;
      entry = product / sqrt(square);
      if (column > pivot) {
#pragma unroll 4
        for (int row = place.part; row < height; row += place.n_parts)
          A[row * width + column] -= share * A[row * width + pivot];
      }
    }
    if (place.part == 0) R[pivot * row_step + column * column_step] = entry;
    __syncthreads();
  }
}
