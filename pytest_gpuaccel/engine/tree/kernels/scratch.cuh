// A block's working memory, and how its thread groups divide it.
#pragma once
#include "device/prelude.cuh"
#include "columns.cuh"
#include "criteria.cuh"
#include "sorting.cuh"

// Shared memory holds this many keys and this many running sums for each warp.
constexpr int WARP_WORDS = 512, WARP_CARRIES = 128;

DEVICE Key* shared_words() {
  __shared__ Key words[WARPS * WARP_WORDS];
  return words;
}

// Returns this warp's running sums.
DEVICE double* shared_carries() {
  __shared__ double carries[WARPS][WARP_CARRIES];
  return carries[WARP_ID];
}

// The most keys that a group holds in shared memory. The absolute error needs a word beside each.
// A thread's words are odd in number, so that a warp's threads use different banks.
constexpr int THREAD_WORDS = WARP_WORDS / WARP_SIZE - 1;
constexpr int THREAD_KEYS = THREAD_WORDS / (1 + USES_MEDIAN),
              WARP_KEYS = WARP_WORDS / (1 + USES_MEDIAN);
constexpr int BLOCK_KEYS = (WARPS * WARP_WORDS - WARPS * RADIX / 2) / 2;

// A block's global memory, for what does not fit in shared memory. growth.py allocates it.
struct BlockScratch {
  Key* words;  // two lists of `capacity` keys; then, for the absolute error, a `MedianScratch`
  int64 capacity;
  double* carries;  // for each thread and statistic
};

// A group's running sum in each statistic. Its first thread alone touches them.
template <int THREADS>
struct Carries {
  static constexpr int STRIDE = THREADS == 1 ? WARP_SIZE : 1;
  double* first;

  DEVICE Carries(const Problem& problem, const BlockScratch& scratch) {
    const bool fits = problem.n_stats() * STRIDE <= WARP_CARRIES;
    first = (fits ? shared_carries()
                  : scratch.carries + (int64)WARP_ID * WARP_SIZE * problem.n_stats()) +
            LANE;
  }
  DEVICE double& operator[](int stat) const { return first[stat * STRIDE]; }
};
