// Every pair of 128 rows of one matrix and 128 of another, summed over their columns: a matrix
// product with any term in place of the multiplication. A block takes the tile, and a thread 8 x 8
// adjacent pairs, in registers. The columns pass through shared memory 8 at a time.
#pragma once
#include "device/prelude.cuh"

constexpr int TILE = 128, THREAD_TILE = 8, THREADS_ACROSS = TILE / THREAD_TILE, TILE_DEPTH = 8,
              LOADS_PER_THREAD = TILE * TILE_DEPTH / BLOCK_THREADS;
#define THREAD_ROW_A ((int)threadIdx.x / THREADS_ACROSS * THREAD_TILE)
#define THREAD_ROW_B ((int)threadIdx.x % THREADS_ACROSS * THREAD_TILE)

// The rows of a tile, numbered from 0 to LOADS_PER_THREAD, that this thread loads into shared
// memory.
DEVICE int loaded_row(int i) { return threadIdx.x / TILE_DEPTH + i * (BLOCK_THREADS / TILE_DEPTH); }

// For 128-bit accesses to shared memory.
struct alignas(16) Vector4 {
  real of[4];
};

// The next TILE rows of a matrix, its last row repeating where it ends. Offsets spare registers.
struct AdjacentRows {
  const real* first;
  unsigned offsets[LOADS_PER_THREAD];  // in bytes, which bounds the columns: see MAX_COLUMNS

  DEVICE AdjacentRows(const real* matrix, int64 rows, int64 columns, int64 first_row)
      : first(matrix + first_row * columns) {
    const int last = min(rows - first_row, (int64)TILE) - 1;
#pragma unroll
    for (int i = 0; i < LOADS_PER_THREAD; ++i)
      offsets[i] = min(loaded_row(i), last) * (unsigned)(columns * sizeof(real));
  }
  DEVICE real at(int i, int column) const {
    return *(const real*)((const char*)(first + column) + offsets[i]);
  }
};

// As AdjacentRows, for rows that can lie anywhere.
struct GatheredRows {
  const real* rows[LOADS_PER_THREAD];

  // `row_at(i)` is the number of the tile's i-th row.
  template <class RowAt>
  DEVICE GatheredRows(const real* matrix, int64 columns, RowAt row_at) {
#pragma unroll
    for (int i = 0; i < LOADS_PER_THREAD; ++i) rows[i] = matrix + row_at(loaded_row(i)) * columns;
  }
  DEVICE real at(int i, int column) const { return rows[i][column]; }
};

// `add(sum, 0, 0)` must leave the sum as it is, since zeros fill the last buffer.
template <class RowsA, class RowsB, class Add>
DEVICE void accumulate_tile(
    const RowsA& a_rows, const RowsB& b_rows, int columns, real (&sums)[THREAD_TILE][THREAD_TILE],
    Add add) {
  // A thread's 8 rows lie as two vectors, half a tile apart, and one more vector pads each column:
  // then neither reads nor writes conflict in a bank. One buffer is filled while the other is used.
  __shared__ Vector4 buffers[2][2][TILE_DEPTH][TILE / 4 + 1];
  const int own_column = threadIdx.x % TILE_DEPTH;
  real next[2][LOADS_PER_THREAD];
  const auto fetch = [&](int column) {
#pragma unroll
    for (int i = 0; i < LOADS_PER_THREAD; ++i) {
      next[0][i] = a_rows.at(i, min(column, columns - 1));
      next[1][i] = b_rows.at(i, min(column, columns - 1));
    }
  };
  fetch(own_column);
  __syncthreads();  // the last tile may still be in use
  for (int first = 0, stage = 0; first < columns; first += TILE_DEPTH, stage ^= 1) {
#pragma unroll
    for (int i = 0; i < LOADS_PER_THREAD; ++i) {
      const int row = loaded_row(i), vector = row / 4 % 2 * THREADS_ACROSS + row / THREAD_TILE;
      buffers[stage][0][own_column][vector].of[row % 4] =
          first + own_column < columns ? next[0][i] : 0;
      buffers[stage][1][own_column][vector].of[row % 4] =
          first + own_column < columns ? next[1][i] : 0;
    }
    // Before the barrier, and not through __restrict__, or the compiler delays these reads.
    fetch(first + TILE_DEPTH + own_column);
    __syncthreads();
#pragma unroll
    for (int column = 0; column < TILE_DEPTH; ++column) {
      const Vector4 *a_vectors = buffers[stage][0][column] + threadIdx.x / THREADS_ACROSS,
                    *b_vectors = buffers[stage][1][column] + threadIdx.x % THREADS_ACROSS;
      const Vector4 a[2] = {a_vectors[0], a_vectors[THREADS_ACROSS]},
                    b[2] = {b_vectors[0], b_vectors[THREADS_ACROSS]};
#pragma unroll
      for (int i = 0; i < THREAD_TILE; ++i) {
#pragma unroll
        for (int j = 0; j < THREAD_TILE; ++j)
          sums[i][j] = add(sums[i][j], a[i / 4].of[i % 4], b[j / 4].of[j % 4]);
      }
    }
  }
}

// Two blocks of float32 fit a multiprocessor's registers, and one of float64.
#define TILE_KERNEL extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 8 / sizeof(real))
