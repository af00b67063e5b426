// Items of work that depend on earlier ones, within one launch. Blocks take the items in order from
// a counter, and begin one when enough of those before it are finished. So a block only ever waits
// for one that is running, however few blocks the GPU holds at once.
#pragma once
#include "device/prelude.cuh"

// The whole block calls each method, and each holds a barrier.
struct WorkQueue {
  // [2 * WARP_SIZE] zeros: the items that are taken, and in another cache line those finished.
  int* counters;

  DEVICE int take() const {
    __shared__ int taken;
    if (!threadIdx.x) taken = atomicAdd(counters, 1);
    __syncthreads();
    return taken;
  }

  DEVICE void wait_for(int n_finished) const {
    if (!threadIdx.x) {
      while (*(volatile int*)(counters + WARP_SIZE) < n_finished) continue;
      __threadfence();
    }
    __syncthreads();
  }

  DEVICE void finish() const {
    __syncthreads();
    if (!threadIdx.x) {
      __threadfence();
      atomicAdd(counters + WARP_SIZE, 1);
    }
  }
};
