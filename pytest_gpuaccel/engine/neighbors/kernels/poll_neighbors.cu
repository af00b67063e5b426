// votes[query][output][class] = the neighbours' weighted share of each class, which must start at
// zero; or with no classes, votes[query][output] = their weighted mean.
// Weighed by distance, neighbours at no distance share all the weight.
// A thread takes one query and one output; blocks do not cooperate.
#include "device/prelude.cuh"

extern "C" __global__ void poll_neighbors(
    const double* __restrict__ distances, const int64* __restrict__ indices, int64 queries,
    int64 wanted, const double* __restrict__ targets, int64 outputs, int64 classes, double* votes) {
  const int64 query = GLOBAL_THREAD / outputs, output = GLOBAL_THREAD % outputs,
              options = classes ? classes : 1;
  if (query >= queries) return;
  double* own = votes + GLOBAL_THREAD * options;
  const bool touches = distances && isinf(1 / distances[query * wanted]);
  double total = 0;
  for (int64 i = query * wanted; i < (query + 1) * wanted; ++i) {
    const double weight = !distances ? 1.0
                          : touches  ? (double)isinf(1 / distances[i])
                                     : 1 / distances[i];
    const double target = targets[indices[i] * outputs + output];
    if (classes)
      own[(int64)target] += weight;
    else
      *own += weight * target;
    total += weight;
  }
  for (int64 option = 0; option < options; ++option) own[option] /= total;
}
