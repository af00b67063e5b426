// block[row][offset + column] = (X[row][column] - mean[column]) * sqrt(weights[row]), in doubles.
// A thread takes one column and every `lanes`-th row; blocks do not cooperate.
extern "C" __global__ void center_rows(
    const real* __restrict__ X, count rows, count columns, const double* __restrict__ mean,
    const double* __restrict__ weights, count lanes, count offset, count width, double* block) {
  const count lane = THREAD / columns, column = THREAD % columns;
  if (lane >= lanes) return;
  const double origin = mean[column];
#pragma unroll 4
  for (count row = lane; row < rows; row += lanes) {
    const double deviation = X[row * columns + column] - origin;
    block[row * width + offset + column] = weights ? deviation * sqrt(weights[row]) : deviation;
  }
}
