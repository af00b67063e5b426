// out[lane][row][output] = a share of the product of a sparse matrix and `right`; the shares of the
// lanes add up to it. With `labels`, right[column] stands for a row that holds it in one place.
// A team of adjacent threads takes one entry of `out`, and every `lanes`-th run of the row's
// values. With no atomics, the result repeats exactly. Blocks do not cooperate.
#include "device/prelude.cuh"

extern "C" __global__ void sparse_product(
    const real* __restrict__ values, const int* __restrict__ columns,
    const int64* __restrict__ starts, int64 rows, const double* __restrict__ right,
    const int* __restrict__ labels, int64 outputs, int64 team, int64 lanes, double* out) {
  const int64 entry = GLOBAL_THREAD / team, member = GLOBAL_THREAD % team;
  const int64 output = entry % outputs, row = entry / outputs % rows, lane = entry / outputs / rows;
  // Spare threads add nothing, and stay, because every thread of a warp must reach the shuffles.
  const int64 end = lane < lanes ? starts[row + 1] : 0;
  double sum = 0;
#pragma unroll 4
  for (int64 i = starts[row] + lane * team + member; i < end; i += lanes * team) {
    const int64 column = columns[i];
    if (!labels)
      sum += values[i] * right[column * outputs + output];
    else if (labels[column] == output)
      sum += values[i] * right[column];
  }
  for (int flip = team / 2; flip; flip /= 2) sum += __shfl_xor_sync(FULL_MASK, sum, flip);
  if (member == 0 && lane < lanes) out[entry] = sum;
}
