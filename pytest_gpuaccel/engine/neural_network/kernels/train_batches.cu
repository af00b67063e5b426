// Takes a multi-layer perceptron's steps on many batches, with no wait for the host between them.
//
// A step has two phases: an item for each group of the batch's rows (backpropagation.cuh), and then
// one for each tile of weights (update_rules.cuh). An item begins when all those of earlier phases
// are finished.
//
//   X, targets  in
//   order       in      [n_samples]: the rows of X, batch after batch
//   steps       in      [batches]
//   counters    in/out  [2 * WARP_SIZE]: see WorkQueue
//   losses      out     [n_samples]: each row's, times its batch's size over its total weight
//   penalties   in/out  as the parameters: the sums of their penalties, scaled likewise
#include "backpropagation.cuh"
#include "engine/primitives/kernels/work_queue.cuh"
#include "update_rules.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2) train_batches(
    Network network, Optimizer optimizer, MatrixView<real> X, Targets targets, const int* order,
    int64 n_samples, int64 batch_size, const Step* steps, int* counters, double* losses,
    double* penalties) {
  __shared__ Layer layers[MAX_LAYERS];
  __shared__ int samples[GROUP_ROWS];
  if (threadIdx.x < network.n_layers) layers[threadIdx.x] = network.layers[threadIdx.x];
  const WorkQueue queue{counters};
  const int n_groups = (batch_size - 1) / GROUP_ROWS + 1, n_items = n_groups + network.n_tiles;
  for (;;) {
    const int taken = queue.take(), batch = taken / n_items, item = taken % n_items;
    const int64 first = batch * batch_size;
    if (first >= n_samples) return;
    const int size = min(batch_size, n_samples - first), first_row = item * GROUP_ROWS;
    const bool is_tile = item >= n_groups;
    const Step step = steps[batch];
    if (const int r = threadIdx.x; r < GROUP_ROWS && !is_tile)
      samples[r] = first_row + r < size ? order[first + first_row + r] : -1;
    const double scale = size / step.total_weight;
    queue.wait_for(batch * n_items + is_tile * n_groups);

    if (is_tile) {
      const int n_filled = (size - 1) / GROUP_ROWS + 1;
      update_tile(network, layers, optimizer, item - n_groups, n_filled, step, scale, penalties);
    } else if (first_row < size) {
      Unit* units = network.units + item * network.n_units;
      gather_rows(X, samples, units);
      backpropagate(network, layers, targets, samples, units, scale, losses + first + first_row);
    }
    queue.finish();
  }
}
