// Splits every node of a k-d tree's level at the median of its widest column, and finds its box.
// A radix select finds the median, a byte at a time. Each child keeps its points in their order.
//
// A block takes one node. Blocks do not cooperate.
//
//   rows         in       [n_points][width]
//   order        in       [n_points] indices of rows, node after node
//   keys         scratch  [n_points]
//   lows, highs  out      [2^level][width]
//   new_order    out      [n_points] child after child
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "halving.cuh"

constexpr int DIGIT_BITS = 8;
static_assert(1 << DIGIT_BITS == BLOCK_THREADS, "a thread takes one digit's count");

// The keys under `key`, and the first `n_equal` that equal it.
struct Least {
  Key key;
  int n_equal;
};

DEVICE Least select_least(const Key* keys, int size, int count) {
  __shared__ int counts[BLOCK_THREADS], digit, n_under;
  Least least = {0, count};
  for (int shift = 64 - DIGIT_BITS; shift >= 0 && least.n_equal; shift -= DIGIT_BITS) {
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < size; i += BLOCK_THREADS) {
      const Key rest = (keys[i] ^ least.key) >> shift;
      if (rest < BLOCK_THREADS) atomicAdd(&counts[rest], 1);
    }
    __syncthreads();
    int total;
    const int own = counts[threadIdx.x], before = block_scan(own, total);
    if (before <= least.n_equal && least.n_equal < before + own) {
      digit = threadIdx.x, n_under = before;
    }
    __syncthreads();
    least = {least.key | (Key)digit << shift, least.n_equal - n_under};
  }
  return least;
}

extern "C" __global__ void split_nodes(
    const double* __restrict__ rows, const int* __restrict__ order, int64 n_points, int64 width,
    int64 level, Key* keys, double* lows, double* highs, int* new_order) {
  int start = 0, size = n_points;
  for (int bit = level - 1; bit >= 0; --bit) {
    const bool is_right = blockIdx.x >> bit & 1;
    start += is_right ? size / 2 : 0;
    size = is_right ? size - size / 2 : size / 2;
  }
  order += start, keys += start, new_order += start;
  lows += blockIdx.x * width, highs += blockIdx.x * width;

  for (int64 column = WARP_ID; column < width; column += WARPS) {
    double low = INF, high = -INF;
#pragma unroll 8
    for (int i = LANE; i < size; i += WARP_SIZE) {
      const double value = rows[order[i] * width + column];
      low = fmin(low, value), high = fmax(high, value);
    }
    low = -warp_max(-low), high = warp_max(high);
    if (LANE == 0) lows[column] = low, highs[column] = high;
  }
  __syncthreads();
  const int64 widest = widest_column(lows, highs, width);
  for (int i = threadIdx.x; i < size; i += BLOCK_THREADS) {
    keys[i] = ordered_bits(rows[order[i] * width + widest]);
  }
  __syncthreads();
  const Least left = select_least(keys, size, size / 2);

  const int share = (size + BLOCK_THREADS - 1) / BLOCK_THREADS;
  const int first = min((int)threadIdx.x * share, size), end = min(first + share, size);
  int n_under = 0, n_equal = 0, total;
  for (int i = first; i < end; ++i) n_under += keys[i] < left.key, n_equal += keys[i] == left.key;
  n_equal = block_scan(n_equal, total);
  int n_left = block_scan(n_under, total) + min(n_equal, left.n_equal);
  for (int i = first; i < end; ++i) {
    const bool is_left = keys[i] < left.key || (keys[i] == left.key && n_equal++ < left.n_equal);
    new_order[is_left ? n_left : size / 2 + i - n_left] = order[i];
    n_left += is_left;
  }
}
