// Writes the values of sparse rows into `dense`, which starts as zeros. With `chosen`, dense[i] is
// the row chosen[i]. A warp takes one row; blocks do not cooperate.
#include "device/prelude.cuh"

extern "C" __global__ void densify_rows(
    const real* __restrict__ values, const int* __restrict__ columns,
    const int64* __restrict__ starts, const int64* __restrict__ chosen, int64 rows, int64 width,
    real* dense) {
  const int64 place = GLOBAL_THREAD / WARP_SIZE;
  if (place >= rows) return;
  const int64 row = chosen ? chosen[place] : place;
  for (int64 i = starts[row] + GLOBAL_THREAD % WARP_SIZE; i < starts[row + 1]; i += WARP_SIZE)
    dense[place * width + columns[i]] = values[i];
}
