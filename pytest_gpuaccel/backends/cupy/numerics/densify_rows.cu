// Writes the values of sparse rows into `dense`, which starts as zeros. With `chosen`, dense[i] is
// the row chosen[i]. A warp takes one row; blocks do not cooperate.
extern "C" __global__ void densify_rows(
    const real* __restrict__ values, const int* __restrict__ columns,
    const count* __restrict__ starts, const count* __restrict__ chosen, count rows, count width,
    real* dense) {
  constexpr int WARP = 32;
  const count place = THREAD / WARP;
  if (place >= rows) return;
  const count row = chosen ? chosen[place] : place;
  for (count i = starts[row] + THREAD % WARP; i < starts[row + 1]; i += WARP)
    dense[place * width + columns[i]] = values[i];
}
