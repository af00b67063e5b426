// Computes what a stage's trees are fitted to: the negative gradients of losses.cuh, and the rows'
// weights. A thread takes one row.
//
// raw_predictions  in   [n_outputs][n_rows]
// parts            in   [n_rows]: the `Part` of each row in this stage
// gradients        out  [n_outputs][n_rows]
// tree_weights     out  [n_rows]: zero for a row that is not in the bag
#include "device/prelude.cuh"
#include "losses.cuh"

extern "C" __global__ void negative_gradients(
    const BoostingProblem problem, const double* __restrict__ raw_predictions,
    const unsigned char* __restrict__ parts, double* gradients, double* tree_weights) {
  const int64 row = GLOBAL_THREAD;
  if (row >= problem.n_rows) return;
  const double y = problem.targets[row];
  tree_weights[row] = parts[row] == IN_BAG ? problem.weights[row] : 0;
  if (problem.loss != MULTINOMIAL) {
    gradients[row] = negative_gradient(problem, y, raw_predictions[row]);
    return;
  }
  const SoftmaxTerms terms = softmax_terms(problem, raw_predictions + row);
  for (int64 k = 0; k < problem.n_outputs; ++k) {
    const int64 at = k * problem.n_rows + row;
    gradients[at] = (y == k) - exp(raw_predictions[at] - terms.largest) / terms.sum;
  }
}
