// One step of the three-term recurrence of Chebyshev polynomials, for a CSR matrix S and a block of
// vectors:
//
//   next = scale (S current - center current) - previous
//
// A warp takes one row and up to 8 vectors, and its lanes share the row's values, since a hub of a
// neighbours' graph can have thousands.
//
//   values, indices, indptr  in      S, which is square
//   current                  in      [n_rows][n_vectors]
//   previous                 in/out  [n_rows][n_vectors], which becomes `next`
#include "device/prelude.cuh"

constexpr int VECTORS = 8, PARTS = WARP_SIZE / VECTORS;

extern "C" __global__ void chebyshev_step(
    const double* __restrict__ values, const int* __restrict__ indices,
    const int64* __restrict__ indptr, int64 n_rows, int64 n_vectors, double center, double scale,
    const double* __restrict__ current, double* previous) {
  const int64 warp = GLOBAL_THREAD / WARP_SIZE, n_tiles = (n_vectors - 1) / VECTORS + 1;
  const int64 row = warp / n_tiles, own = warp % n_tiles * VECTORS + LANE % VECTORS;
  if (row >= n_rows) return;
  // Spare lanes repeat the last vector, because all must reach the shuffles.
  const int64 vector = min(own, n_vectors - 1), end = indptr[row + 1];
  double sum = 0;
#pragma unroll 8
  for (int64 i = indptr[row] + LANE / VECTORS; i < end; i += PARTS) {
    sum += values[i] * current[indices[i] * n_vectors + vector];
  }
  for (int flip = VECTORS; flip < WARP_SIZE; flip *= 2)
    sum += __shfl_xor_sync(FULL_MASK, sum, flip);
  const int64 entry = row * n_vectors + vector;
  if (LANE < VECTORS && own < n_vectors)
    previous[entry] = scale * (sum - center * current[entry]) - previous[entry];
}
