// Makes scores[row][output] into what a method returns. A thread takes one row.
#include "device/prelude.cuh"

// In the order of ensemble.py.
enum Link { IDENTITY, EXPONENTIAL, CHANCES, WINNER };

extern "C" __global__ void link_scores(
    const double* __restrict__ scores, int64 rows, int64 outputs, int64 link, void* results) {
  const int64 row = GLOBAL_THREAD;
  if (row >= rows) return;
  const double* own = scores + row * outputs;
  int best = 0;  // as NumPy's argmax, for which the first NaN is the largest
  for (int i = 1; i < outputs; ++i)
    if (!isnan(own[best]) && !(own[i] <= own[best])) best = i;

  double* out = (double*)results;
  if (link == WINNER) {
    ((int*)results)[row] = outputs == 1 ? own[0] > 0 : best;
  } else if (link != CHANCES) {
    for (int i = 0; i < outputs; ++i)
      out[row * outputs + i] = link == EXPONENTIAL ? exp(own[i]) : own[i];
  } else if (outputs == 1) {
    const double chance = 1 / (1 + exp(-own[0]));
    out[2 * row] = 1 - chance, out[2 * row + 1] = chance;
  } else {
    double sum = 0;
    for (int i = 0; i < outputs; ++i) sum += exp(own[i] - own[best]);
    for (int i = 0; i < outputs; ++i) out[row * outputs + i] = exp(own[i] - own[best]) / sum;
  }
}
