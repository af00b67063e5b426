// The distance from every row of X to every row of Y, which are dense. VARIANT is the term.
// A block takes a tile of 128 x 128 pairs, and a thread 8 x 8 of them.
//
//   X          in   [n_x][n_columns]
//   Y          in   [n_y][n_columns]
//   distances  out  [n_x][n_y]
#include "device/prelude.cuh"
#include "engine/primitives/kernels/tiles.cuh"
#include "terms.cuh"

TILE_KERNEL tiled_distances(
    const real* X, int64 n_x, const real* Y, int64 n_y, int64 n_columns, double power,
    int64 is_squared, real* distances) {
  constexpr Term TERM = Term(VARIANT);
  const int64 n_x_tiles = (n_x + TILE - 1) / TILE;
  const int64 first_x = blockIdx.x % n_x_tiles * TILE, first_y = blockIdx.x / n_x_tiles * TILE;
  const AdjacentRows x_rows(X, n_x, n_columns, first_x), y_rows(Y, n_y, n_columns, first_y);
  const real exponent = power;
  real sums[THREAD_TILE][THREAD_TILE] = {};
  accumulate_tile(x_rows, y_rows, n_columns, sums, [&](real sum, real x, real y) -> real {
    return add_term(TERM, sum, x, y, exponent);
  });
#pragma unroll
  for (int i = 0; i < THREAD_TILE; ++i) {
    const int64 x = first_x + THREAD_ROW_A + i;
#pragma unroll
    for (int j = 0; j < THREAD_TILE; ++j) {
      const int64 y = first_y + THREAD_ROW_B + j;
      if (x < n_x && y < n_y)
        distances[x * n_y + y] = sum_to_distance(TERM, sums[i][j], exponent, is_squared);
    }
  }
}
