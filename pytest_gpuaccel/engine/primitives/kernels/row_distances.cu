// distances[point][row] = the squared distance from X[row] to points[point], from differences
// in doubles, so that nothing cancels. With `labels` there is one point a row: points[labels[row]].
// Eight adjacent threads share a row's columns; blocks do not cooperate.
#include "device/prelude.cuh"

extern "C" __global__ void row_distances(
    const real* __restrict__ X, int64 rows, int64 columns, const real* __restrict__ points,
    int64 point_count, const int* __restrict__ labels, double* distances) {
  constexpr int TEAM = 8;
  // Spare teams repeat the last row, because every thread of a warp must reach the shuffles.
  const int64 team = GLOBAL_THREAD / TEAM, row = team < rows ? team : rows - 1;
  const int member = threadIdx.x % TEAM;
  const real* x = X + row * columns;
  for (int64 p = 0; p < point_count; ++p) {
    const real* point = points + (labels ? labels[row] : p) * columns;
    double sum = 0;
    for (int64 column = member; column < columns; column += TEAM) {
      const double difference = x[column] - point[column];
      sum += difference * difference;
    }
    for (int half = TEAM / 2; half > 0; half /= 2)
      sum += __shfl_down_sync(FULL_MASK, sum, half, TEAM);
    if (member == 0 && team < rows) distances[p * rows + row] = sum;
  }
}
