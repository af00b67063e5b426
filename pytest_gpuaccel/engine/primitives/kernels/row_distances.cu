// distances[point][row] = |X[row] - points[point]|^2, from differences in doubles, so that nothing
// cancels. With `labels`, each row has the one point points[labels[row]]. Eight adjacent threads
// share a row's columns. Blocks do not cooperate.
//   X          in   [n_rows][n_columns]
//   points     in   [n_points or more][n_columns]
//   labels     in   [n_rows], or null
//   distances  out  [n_points][n_rows]
#include "device/prelude.cuh"

extern "C" __global__ void row_distances(
    const real* __restrict__ X, int64 n_rows, int64 n_columns, const real* __restrict__ points,
    int64 n_points, const int* __restrict__ labels, double* distances) {
  constexpr int THREADS_PER_ROW = 8;
  // Spare threads repeat the last row, because every thread of a warp must reach the shuffles.
  const int64 group = GLOBAL_THREAD / THREADS_PER_ROW, row = group < n_rows ? group : n_rows - 1;
  const int rank = threadIdx.x % THREADS_PER_ROW;
  const real* x = X + row * n_columns;
  for (int64 p = 0; p < n_points; ++p) {
    const real* point = points + (labels ? labels[row] : p) * n_columns;
    double sum = 0;
    for (int64 column = rank; column < n_columns; column += THREADS_PER_ROW) {
      const double difference = x[column] - point[column];
      sum += difference * difference;
    }
    for (int half = THREADS_PER_ROW / 2; half > 0; half /= 2)
      sum += __shfl_down_sync(FULL_MASK, sum, half, THREADS_PER_ROW);
    if (rank == 0 && group < n_rows) distances[p * n_rows + row] = sum;
  }
}
