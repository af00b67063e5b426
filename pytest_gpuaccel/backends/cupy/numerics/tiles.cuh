// Every pair of 128 rows of one matrix and 128 of another, summed over their columns: a matrix
// product with any term in place of the multiplication. A block takes the tile, and a thread 8 x 8
// adjacent pairs, in registers. The columns pass through shared memory 8 at a time.
constexpr int TILE = 128, OWN = 8, ACROSS = TILE / OWN, SLAB = 8, CARRIED = TILE * SLAB / BLOCK_THREADS;
#define FIRST_OWN_A ((int)threadIdx.x / ACROSS * OWN)
#define FIRST_OWN_B ((int)threadIdx.x % ACROSS * OWN)

// The rows of a tile, numbered from 0 to CARRIED, that this thread carries to shared memory.
DEVICE int carried_row(int i) { return threadIdx.x / SLAB + i * (BLOCK_THREADS / SLAB); }

struct alignas(16) Four {
  real of[4];
};

// The next TILE rows of a matrix, its last row repeating where it ends. Offsets spare registers.
struct AdjacentRows {
  const real* first;
  unsigned offsets[CARRIED];  // in bytes, which bounds the columns: see MOST_COLUMNS

  DEVICE AdjacentRows(const real* matrix, count rows, count columns, count first_row)
      : first(matrix + first_row * columns) {
    const int last = min(rows - first_row, (count)TILE) - 1;
#pragma unroll
    for (int i = 0; i < CARRIED; ++i) offsets[i] = min(carried_row(i), last) * (unsigned)(columns * sizeof(real));
  }
  DEVICE real at(int i, int column) const { return *(const real*)((const char*)(first + column) + offsets[i]); }
};

// `add(sum, 0, 0)` must leave the sum as it is, since zeros fill the last slab.
template <class Rows, class Add>
DEVICE void add_up_tile(
    const AdjacentRows& a_rows, const Rows& b_rows, int columns, real (&sums)[OWN][OWN], Add add) {
  // A thread's 8 rows lie as two fours, half a tile apart, and one more four pads each column:
  // then neither reads nor writes meet in a bank. One slab is filled while the other is used.
  __shared__ Four slabs[2][2][SLAB][TILE / 4 + 1];
  const int own_column = threadIdx.x % SLAB;
  real next[2][CARRIED];
  const auto fetch = [&](int column) {
#pragma unroll
    for (int i = 0; i < CARRIED; ++i) {
      next[0][i] = a_rows.at(i, min(column, columns - 1));
      next[1][i] = b_rows.at(i, min(column, columns - 1));
    }
  };
  fetch(own_column);
  __syncthreads();  // the last tile may still be in use
  for (int first = 0, turn = 0; first < columns; first += SLAB, turn ^= 1) {
#pragma unroll
    for (int i = 0; i < CARRIED; ++i) {
      const int row = carried_row(i), four = row / 4 % 2 * ACROSS + row / OWN;
      slabs[turn][0][own_column][four].of[row % 4] = first + own_column < columns ? next[0][i] : 0;
      slabs[turn][1][own_column][four].of[row % 4] = first + own_column < columns ? next[1][i] : 0;
    }
    // Before the barrier, and not through __restrict__, or the compiler delays these reads.
    fetch(first + SLAB + own_column);
    __syncthreads();
#pragma unroll
    for (int column = 0; column < SLAB; ++column) {
      const Four *a_fours = slabs[turn][0][column] + threadIdx.x / ACROSS,
                 *b_fours = slabs[turn][1][column] + threadIdx.x % ACROSS;
      const Four a[2] = {a_fours[0], a_fours[ACROSS]}, b[2] = {b_fours[0], b_fours[ACROSS]};
#pragma unroll
      for (int i = 0; i < OWN; ++i) {
#pragma unroll
        for (int j = 0; j < OWN; ++j) sums[i][j] = add(sums[i][j], a[i / 4].of[i % 4], b[j / 4].of[j % 4]);
      }
    }
  }
}

// Two blocks of float32 fit a multiprocessor's registers, and one of float64.
#define TILE_KERNEL extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 8 / sizeof(real))
