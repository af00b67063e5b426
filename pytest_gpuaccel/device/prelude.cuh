// The types and constants that every kernel shares.
// `Kernel.code` in kernels.py defines REAL and VARIANT first. Their defaults here serve editors.
#pragma once

#ifndef REAL
#define REAL float
#endif
// Which form of the kernel is compiled. Its own header says what each number means.
#ifndef VARIANT
#define VARIANT 0
#endif

// The precision of the input data.
typedef REAL real;
// Every Python int arrives as one.
typedef long long int64;

// Every kernel is launched on a one-dimensional grid of blocks of this size, as in kernels.py.
constexpr int BLOCK_THREADS = 256;
constexpr int WARP_SIZE = 32, WARPS = BLOCK_THREADS / WARP_SIZE;
constexpr unsigned FULL_MASK = ~0u;

#define DEVICE __device__ __forceinline__
// This thread's number in the grid and in its warp, and its warp's number in the block.
#define GLOBAL_THREAD (blockIdx.x * (int64)BLOCK_THREADS + threadIdx.x)
#define LANE ((int)threadIdx.x % WARP_SIZE)
#define WARP_ID ((int)threadIdx.x / WARP_SIZE)
// NVRTC has no <math.h> to define these.
#define INF __longlong_as_double(0x7ff0000000000000LL)
#define NOT_A_NUMBER __longlong_as_double(0x7ff8000000000000LL)
