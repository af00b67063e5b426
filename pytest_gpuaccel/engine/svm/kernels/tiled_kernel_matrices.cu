// Computes the kernel matrix within each unsolved problem's working set, from dense rows.
// A block takes one tile of one matrix. An empty position gets row 0, whose values nothing reads.
//
//   X      in      [n_samples][n_columns]
//   round  in/out  it writes the matrices
#include "device/prelude.cuh"
#include "kernel_tile.cuh"
#include "round.cuh"

TILE_KERNEL tiled_kernel_matrices(
    const real* X, int64 n_columns, KernelParameters parameters, Round round) {
  const int size = round.set_size, n_tiles = (size + TILE - 1) / TILE;
  const int64 problem = blockIdx.x / (n_tiles * n_tiles);
  if (!round.steps_left[problem]) return;
  const auto rows_from = [&](int first) {
    return GatheredRows(X, n_columns, [&](int i) {
      const int64 variable = round.working_sets[problem * size + min(first + i, size - 1)];
      return variable < 0 ? 0 : round.sample_of[variable];
    });
  };
  const int first_a = blockIdx.x / n_tiles % n_tiles * TILE, first_b = blockIdx.x % n_tiles * TILE;
  const int row = first_a + THREAD_ROW_A, column = first_b + THREAD_ROW_B;
  float* values = round.matrices + (problem * size + row) * size + column;
  for_kernel_tile(
      rows_from(first_a), rows_from(first_b), n_columns, parameters,
      [&](int i, int j, float value) {
        if (row + i < size && column + j < size) values[i * size + j] = value;
      });
}
