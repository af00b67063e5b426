// Adds up the weighted losses of losses.cuh, and the weights, in each `Part` of the rows. Threads
// stride over the rows, and each block writes its own sums.
//
// raw_predictions  in   [n_outputs][n_rows]
// parts            in   [n_rows]
// partials         out  [gridDim.x][N_PARTS][2]: the loss, and the weight
#include "device/prelude.cuh"
#include "engine/tree/kernels/thread_group.cuh"
#include "losses.cuh"

extern "C" __global__ void sum_losses(
    const BoostingProblem problem, const double* __restrict__ raw_predictions,
    const unsigned char* __restrict__ parts, double* partials) {
  double sums[2 * N_PARTS] = {};
  for (int64 row = GLOBAL_THREAD; row < problem.n_rows; row += (int64)gridDim.x * BLOCK_THREADS) {
    const double weight = problem.weights[row];
    const double loss = weight * row_loss(problem, problem.targets[row], raw_predictions + row);
#pragma unroll
    for (int part = 0; part < N_PARTS; ++part) {
      sums[2 * part] += parts[row] == part ? loss : 0;
      sums[2 * part + 1] += parts[row] == part ? weight : 0;
    }
  }
#pragma unroll
  for (int i = 0; i < 2 * N_PARTS; ++i) {
    const double sum = ThreadGroup<BLOCK_THREADS>::sum(sums[i]);
    if (threadIdx.x == 0) partials[blockIdx.x * 2 * N_PARTS + i] = sum;
  }
}
