// best[row] = the first class with the largest scores[class][row] + bias[class].
// A thread takes one row, so that a warp reads adjacent scores. Blocks do not cooperate.
//   scores  in   [n_classes][n_rows]
//   bias    in   [n_classes]
//   best    out  [n_rows]
#include "device/prelude.cuh"

extern "C" __global__ void argmax_scores(
    const real* __restrict__ scores, const real* __restrict__ bias, int64 n_classes, int64 n_rows,
    int* best) {
  const int64 row = GLOBAL_THREAD;
  if (row >= n_rows) return;
  real largest = scores[row] + bias[0];
  int argmax = 0;
#pragma unroll 8
  for (int k = 1; k < n_classes; ++k) {
    const real score = scores[k * n_rows + row] + bias[k];
    if (score > largest) {
      largest = score;
      argmax = k;
    }
  }
  best[row] = argmax;
}
