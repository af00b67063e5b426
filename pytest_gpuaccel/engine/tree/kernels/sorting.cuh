// Sorts keys with a thread, a warp or a block.
#pragma once
#include "device/prelude.cuh"
#include "columns.cuh"
#include "thread_group.cuh"

DEVICE void insertion_sort(Key* keys, int size) {
  for (int i = 1; i < size; ++i) {
    const Key key = keys[i];
    int slot = i;
    for (; slot && keys[slot - 1] > key; --slot) keys[slot] = keys[slot - 1];
    keys[slot] = key;
  }
}

// A warp sorts up to RANKED_KEYS by counting the keys that are less than each. No comparison
// depends on another.
constexpr int KEYS_PER_LANE = 4, RANKED_KEYS = KEYS_PER_LANE * WARP_SIZE;
DEVICE void rank_sort(Key* keys, int size) {
  Key own[KEYS_PER_LANE];
  int ranks[KEYS_PER_LANE] = {};
#pragma unroll
  for (int j = 0; j < KEYS_PER_LANE; ++j)
    own[j] = j * WARP_SIZE + LANE < size ? keys[j * WARP_SIZE + LANE] : 0;
#pragma unroll 4
  for (int i = 0; i < size; ++i) {
#pragma unroll
    for (int j = 0; j < KEYS_PER_LANE; ++j) ranks[j] += keys[i] < own[j];
  }
  __syncwarp();
#pragma unroll
  for (int j = 0; j < KEYS_PER_LANE; ++j)
    if (j * WARP_SIZE + LANE < size) keys[ranks[j]] = own[j];
  __syncwarp();
}

// A warp runs this. Every comparison points upward, so that any size works unpadded.
DEVICE void bitonic_sort(Key* keys, int size) {
  for (int run = 1; run < size; run *= 2) {
    for (int gap = run; gap; gap /= 2) {
      for (int pair = LANE;; pair += WARP_SIZE) {
        const int low = 2 * pair - (pair & (gap - 1));
        if (low >= size) break;
        const int high = gap == run ? low ^ (2 * run - 1) : low + gap;
        if (high >= size) continue;
        const Key first = keys[low], second = keys[high];
        if (first > second) {
          keys[low] = second;
          keys[high] = first;
        }
      }
      __syncwarp();
    }
  }
}

constexpr int RADIX_BITS = 8, RADIX = 1 << RADIX_BITS;
static_assert(RADIX == BLOCK_THREADS, "a thread takes a digit");

// Returns the mask of lanes that hold a key with the same digit as this one's.
DEVICE unsigned match_digit(int digit, bool has_key) {
  unsigned lanes = __ballot_sync(FULL_MASK, has_key);
#pragma unroll
  for (int bit = 1; bit < RADIX; bit *= 2) {
    const unsigned set = __ballot_sync(FULL_MASK, digit & bit);
    lanes &= digit & bit ? set : ~set;
  }
  return lanes;
}

// A block runs this stable radix sort on the values, in which each warp moves its own run of the
// keys. `counts` has RADIX for each warp. Returns whichever of `keys` and `spare` holds the result.
DEVICE Key* radix_sort(Key* keys, Key* spare, int size, int* counts) {
  constexpr int ITEMS = 4;
  const int run = (size + BLOCK_THREADS - 1) / BLOCK_THREADS * WARP_SIZE;
  const int start = WARP_ID * run, end = min(start + run, size);
  int* own_counts = counts + WARP_ID * RADIX;
  for (int shift = 32; shift < 64; shift += RADIX_BITS) {
    for (int digit = LANE; digit < RADIX; digit += WARP_SIZE) own_counts[digit] = 0;
    __syncwarp();
    for (int first = start + LANE; first < end; first += 2 * ITEMS * WARP_SIZE) {
      int digits[2 * ITEMS];
#pragma unroll
      for (int j = 0; j < 2 * ITEMS; ++j)
        digits[j] = keys[min(first + j * WARP_SIZE, end - 1)] >> shift & (RADIX - 1);
#pragma unroll
      for (int j = 0; j < 2 * ITEMS; ++j)
        if (first + j * WARP_SIZE < end) atomicAdd(own_counts + digits[j], 1);
    }
    __syncthreads();

    int with_digit = 0, total;
    for (int warp = 0; warp < WARPS; ++warp) with_digit += counts[warp * RADIX + threadIdx.x];
    int before = ThreadGroup<BLOCK_THREADS>::scan(with_digit, total);
    for (int warp = 0; warp < WARPS; ++warp) {
      const int of_warp = counts[warp * RADIX + threadIdx.x];
      counts[warp * RADIX + threadIdx.x] = before;
      before += of_warp;
    }
    if (__syncthreads_count(with_digit == size)) continue;

    for (int first = start; first < end; first += ITEMS * WARP_SIZE) {
      Key held[ITEMS];
#pragma unroll
      for (int j = 0; j < ITEMS; ++j) held[j] = keys[min(first + j * WARP_SIZE + LANE, end - 1)];
#pragma unroll
      for (int j = 0; j < ITEMS; ++j) {
        if (first + j * WARP_SIZE >= end) break;
        const bool has_key = first + j * WARP_SIZE + LANE < end;
        const int digit = held[j] >> shift & (RADIX - 1);
        const unsigned peers = match_digit(digit, has_key);
        const int slot = own_counts[digit] + __popc(peers & LOWER_LANES);
        __syncwarp();
        if (has_key) spare[slot] = held[j];
        if (peers >> LANE == 1) own_counts[digit] = slot + 1;
        __syncwarp();
      }
    }
    __syncthreads();
    Key* sorted = spare;
    spare = keys;
    keys = sorted;
  }
  return keys;
}
