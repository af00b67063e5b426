// votes[query][output][class] = the neighbours' weighted share of each class, which must start at
// zero; or with no classes, votes[query][output] = their weighted mean.
// Weighed by distance, neighbours at no distance share all the weight.
// A thread takes one query and one output; blocks do not cooperate.
extern "C" __global__ void poll_neighbors(
    const double* __restrict__ distances, const count* __restrict__ indices, count queries,
    count wanted, const double* __restrict__ targets, count outputs, count classes, double* votes) {
  const count query = THREAD / outputs, output = THREAD % outputs, options = classes ? classes : 1;
  if (query >= queries) return;
  double* own = votes + THREAD * options;
  const bool touches = distances && isinf(1 / distances[query * wanted]);
  double total = 0;
  for (count i = query * wanted; i < (query + 1) * wanted; ++i) {
    const double weight = !distances ? 1.0 : touches ? (double)isinf(1 / distances[i]) : 1 / distances[i];
    const double target = targets[indices[i] * outputs + output];
    if (classes) own[(count)target] += weight; else *own += weight * target;
    total += weight;
  }
  for (count option = 0; option < options; ++option) own[option] /= total;
}
