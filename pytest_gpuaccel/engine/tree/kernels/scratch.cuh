// A block's working memory, and how its teams divide it.
#pragma once
#include "device/prelude.cuh"

// Shared memory holds so many keys for each warp, and so many running sums.
constexpr int WARP_WORDS = 512, WARP_CARRIES = 128;

DEVICE Key* shared_words() {
  __shared__ Key words[WARPS * WARP_WORDS];
  return words;
}

// This warp's.
DEVICE double* shared_carries() {
  __shared__ double carries[WARPS][WARP_CARRIES];
  return carries[WARP_ID];
}

// The most keys that a team holds in shared memory. The absolute error needs a word beside each.
// A thread's words are odd in number, so that a warp's threads use different banks.
constexpr int THREAD_WORDS = WARP_WORDS / WARP_SIZE - 1;
constexpr int THREAD_KEYS = THREAD_WORDS / (1 + BY_MEDIAN),
              WARP_KEYS = WARP_WORDS / (1 + BY_MEDIAN);
constexpr int BLOCK_KEYS = (WARPS * WARP_WORDS - WARPS * RADIX / 2) / 2;

// Global memory, for what is too large for that. growth.py allocates it.
struct BlockScratch {
  Key* words;  // two lists of `rows` keys; then, for the absolute error, a `MedianScratch`
  int64 rows;
  double* carries;  // for each thread and channel
};

// A team's running sum in each channel. Its first thread alone touches them.
template <int TEAM>
struct Carries {
  static constexpr int STRIDE = TEAM == 1 ? WARP_SIZE : 1;
  double* first;

  DEVICE Carries(const Problem& problem, const BlockScratch& scratch) {
    const bool fits = problem.channels() * STRIDE <= WARP_CARRIES;
    first = (fits ? shared_carries()
                  : scratch.carries + (int64)WARP_ID * WARP_SIZE * problem.channels()) +
            LANE;
  }
  DEVICE double& operator[](int channel) const { return first[channel * STRIDE]; }
};
