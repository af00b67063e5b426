// block[row][offset + column] = (X[row][column] - mean[column]) * sqrt(weights[row]), in doubles.
// A thread takes one column and every `lanes`-th row; blocks do not cooperate.
#include "device/prelude.cuh"

extern "C" __global__ void center_rows(
    const real* __restrict__ X, int64 rows, int64 columns, const double* __restrict__ mean,
    const double* __restrict__ weights, int64 lanes, int64 offset, int64 width, double* block) {
  const int64 lane = GLOBAL_THREAD / columns, column = GLOBAL_THREAD % columns;
  if (lane >= lanes) return;
  const double origin = mean[column];
#pragma unroll 4
  for (int64 row = lane; row < rows; row += lanes) {
    const double deviation = X[row * columns + column] - origin;
    block[row * width + offset + column] = weights ? deviation * sqrt(weights[row]) : deviation;
  }
}
