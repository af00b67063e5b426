// Sets faults[0] where a sparse row names a column out of range, and faults[1] where its columns
// do not ascend. A warp takes one row; blocks do not cooperate.
#include "device/prelude.cuh"

extern "C" __global__ void check_csr_indices(
    const int* __restrict__ columns, const int64* __restrict__ starts, int64 rows, int64 width,
    int* faults) {
  const int64 row = GLOBAL_THREAD / WARP_SIZE;
  if (row >= rows) return;
  const int64 first = starts[row], end = starts[row + 1];
  bool strays = false, untidy = false;
#pragma unroll 4
  for (int64 i = first + GLOBAL_THREAD % WARP_SIZE; i < end; i += WARP_SIZE) {
    const int column = columns[i];
    strays |= column < 0 || column >= width;
    untidy |= i > first && column <= columns[i - 1];
  }
  if (strays) faults[0] = 1;
  if (untidy) faults[1] = 1;
}
