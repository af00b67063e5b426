// Turns raw predictions r into what a method returns: r, exp(r), the probabilities expit(r) or
// softmax(r), or the index of the most probable class. A thread takes one row.
//
// raw_predictions  in   [n_rows][n_outputs]
// results          out  double[n_rows][n_outputs], with two columns for the probabilities of two
//                       classes; int[n_rows] for ARGMAX
#include "device/prelude.cuh"

// In the order of prediction.py.
enum Link { IDENTITY, EXPONENTIAL, PROBABILITIES, ARGMAX };

extern "C" __global__ void inverse_link(
    const double* __restrict__ raw_predictions, int64 n_rows, int64 n_outputs, int64 link,
    void* results) {
  const int64 row = GLOBAL_THREAD;
  if (row >= n_rows) return;
  const double* own = raw_predictions + row * n_outputs;
  int best = 0;  // as NumPy's argmax, for which the first NaN is the largest
  for (int i = 1; i < n_outputs; ++i)
    if (!isnan(own[best]) && !(own[i] <= own[best])) best = i;

  double* out = (double*)results;
  if (link == ARGMAX) {
    ((int*)results)[row] = n_outputs == 1 ? own[0] > 0 : best;
  } else if (link != PROBABILITIES) {
    for (int i = 0; i < n_outputs; ++i)
      out[row * n_outputs + i] = link == EXPONENTIAL ? exp(own[i]) : own[i];
  } else if (n_outputs == 1) {
    const double probability = 1 / (1 + exp(-own[0]));
    out[2 * row] = 1 - probability;
    out[2 * row + 1] = probability;
  } else {
    double sum = 0;
    for (int i = 0; i < n_outputs; ++i) sum += exp(own[i] - own[best]);
    for (int i = 0; i < n_outputs; ++i) out[row * n_outputs + i] = exp(own[i] - own[best]) / sum;
  }
}
