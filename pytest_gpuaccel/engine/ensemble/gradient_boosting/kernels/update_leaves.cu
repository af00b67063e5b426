// Replaces the mean gradient in each leaf with the step that lowers the loss of its samples. With
// weights w, negative gradients g and errors e (losses.cuh), that is
//   absolute_error, quantile  the weighted median or quantile of e
//   huber                     m + the weighted mean of (e - m) clipped to [-d, d], for the median m
//   binomial, multinomial     sum of w g / sum of w p (1 - p), with p = [y = k] - g, and for K > 2
//                             classes times (K - 1) / K
//   exponential               sum of w g / sum of w |g|
// The first two need each leaf's samples in ascending order of e. A block takes one leaf at a time,
// and the blocks are shared evenly among the trees.
//
// raw_predictions  in  [n_outputs][n_rows]
// gradients        in  [n_outputs][n_rows]
#include "device/prelude.cuh"
#include "engine/tree/kernels/thread_group.cuh"
#include "losses.cuh"
#include "stage_trees.cuh"
#include "weighted_quantile.cuh"

struct LeafSettings {
  double fraction;  // of the weight that lies below the quantile
  int64 has_unit_weights;
  // Whether the least denominator for a step applies to the weighted mean, and not to the sum.
  int64 limits_mean_hessian;
};

using Block = ThreadGroup<BLOCK_THREADS>;

DEVICE double newton_step(
    const BoostingProblem& problem, const LeafSettings& settings, const NodeRecord& leaf,
    const Sample* samples, const double* gradients, int64 output) {
  double numerator = 0, denominator = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < leaf.size; i += BLOCK_THREADS) {
    const Sample sample = samples[i];
    const double gradient = gradients[sample.row], y = problem.targets[sample.row];
    const double probability = (problem.loss == MULTINOMIAL ? (double)(y == output) : y) - gradient;
    numerator += sample.weight * gradient;
    denominator += sample.weight *
                   (problem.loss == EXPONENTIAL ? fabs(gradient) : probability * (1 - probability));
  }
  numerator = Block::sum(numerator);
  denominator = Block::sum(denominator);
  if (problem.loss == MULTINOMIAL) numerator *= (problem.n_outputs - 1.0) / problem.n_outputs;
  const double least = 1e-150 * (settings.limits_mean_hessian ? leaf.weight : 1);
  return fabs(denominator) > least ? numerator / denominator : 0;
}

DEVICE double quantile_step(
    const BoostingProblem& problem, const LeafSettings& settings, const NodeRecord& leaf,
    const Sample* samples, const double* raw_predictions) {
  const auto weight_at = [&](int i) { return samples[i].weight; };
  const auto error_at = [&](int i) {
    return problem.targets[samples[i].row] - raw_predictions[samples[i].row];
  };
  const double quantile = error_at(
      quantile_position(leaf.size, weight_at, settings.fraction, settings.has_unit_weights != 0));
  if (problem.loss != HUBER) return quantile;
  const double delta = *problem.delta;
  double sum = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < leaf.size; i += BLOCK_THREADS) {
    sum += weight_at(i) * fmax(-delta, fmin(error_at(i) - quantile, delta));
  }
  return quantile + Block::sum(sum) / leaf.weight;
}

extern "C" __global__ void update_leaves(
    const BoostingProblem problem, const LeafSettings settings, const StageTrees trees,
    const double* __restrict__ raw_predictions, const double* __restrict__ gradients) {
  const int n_trees = trees.n_trees, blocks_per_tree = gridDim.x / n_trees;
  const int64 tree = blockIdx.x % n_trees, output = trees.first_output + tree;
  for (int index = blockIdx.x / n_trees; index < trees.sizes[tree].stored;
       index += blocks_per_tree) {
    const NodeRecord leaf = trees.nodes[tree * trees.node_capacity + index];
    if (leaf.number == NO_NODE || !trees.is_leaf(tree, leaf)) continue;
    const Sample* samples =
        trees.samples + (2 * tree + leaf.depth % 2) * trees.sample_capacity + leaf.start;
    const double step =
        problem.loss >= BINOMIAL
            ? newton_step(
                  problem, settings, leaf, samples, gradients + output * problem.n_rows, output)
            : quantile_step(problem, settings, leaf, samples, raw_predictions);
    if (threadIdx.x == 0) trees.values[trees.starts[tree] + leaf.number] = step;
  }
}
