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

// `add(sum, 0, 0)` must leave the sum as it is, since zeros fill the last slab.
template <class Add>
DEVICE void add_up_tile(
    const real* const (&a_rows)[CARRIED], const real* const (&b_rows)[CARRIED], int columns,
    real (&sums)[OWN][OWN], Add add) {
  // A thread's 8 rows lie as two fours, half a tile apart, and one more four pads each column:
  // then neither reads nor writes meet in a bank. One slab is filled while the other is used.
  __shared__ Four slabs[2][2][SLAB][TILE / 4 + 1];
  const int own_column = threadIdx.x % SLAB;
  real next[2][CARRIED];
  const auto fetch = [&](int column) {
#pragma unroll
    for (int i = 0; i < CARRIED; ++i) {
      next[0][i] = column < columns ? a_rows[i][column] : 0;
      next[1][i] = column < columns ? b_rows[i][column] : 0;
    }
  };
  fetch(own_column);
  __syncthreads();  // the last tile may still be in use
  for (int first = 0, turn = 0; first < columns; first += SLAB, turn ^= 1) {
#pragma unroll
    for (int i = 0; i < CARRIED; ++i) {
      const int row = carried_row(i), four = row / 4 % 2 * ACROSS + row / OWN;
      slabs[turn][0][own_column][four].of[row % 4] = next[0][i];
      slabs[turn][1][own_column][four].of[row % 4] = next[1][i];
    }
    __syncthreads();
    fetch(first + SLAB + own_column);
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
