// Sets faults[0] where a sparse row names a column out of range, and faults[1] where its columns
// do not ascend. A warp takes one row; blocks do not cooperate.
extern "C" __global__ void check_columns(
    const int* __restrict__ columns, const count* __restrict__ starts, count rows, count width,
    int* faults) {
  constexpr int WARP = 32;
  const count row = THREAD / WARP;
  if (row >= rows) return;
  const count first = starts[row], end = starts[row + 1];
  bool strays = false, untidy = false;
#pragma unroll 4
  for (count i = first + THREAD % WARP; i < end; i += WARP) {
    const int column = columns[i];
    strays |= column < 0 || column >= width;
    untidy |= i > first && column <= columns[i - 1];
  }
  if (strays) faults[0] = 1;
  if (untidy) faults[1] = 1;
}
