// One block works out the gradient of a tile of weights over a batch, and takes their step:
//
//   gradient = (inputs.T @ deltas + alpha * weights) / the batch's total sample weight
//   Adam:  m = decay m + (1 - decay) gradient,  v = second_decay v + (1 - second_decay) gradient^2,
//          weights -= rate * m / (sqrt(v) + epsilon)
//   SGD:   m = decay m - rate * gradient,  weights += m, or with Nesterov's decay m - rate *
//   gradient
#pragma once
#include "network.cuh"

// SUM takes no step, and only adds `inputs.T @ deltas` to m.
enum Rule { SUM, MOMENTUM, NESTEROV, ADAM };

struct Optimizer {
  int64 rule;
  double alpha, decay, second_decay, epsilon;
  // As the parameters.
  real* first_moments;
  real* second_moments;
};

struct Step {
  double total_weight, rate;
};

// Each warp sums some groups of rows for the whole tile, and each thread then has one weight.
DEVICE real tile_products(const Network& network, const Layer& layer, int n_groups, int i0, int j) {
  __shared__ real partials[WARPS][TILE_INPUTS][TILE_OUTPUTS];
  real sums[TILE_INPUTS] = {};
  if (j < layer.n_outputs) {
    const int n_inputs = min((int)layer.n_inputs + 1 - i0, TILE_INPUTS);
#pragma unroll 2
    for (int group = WARP_ID; group < n_groups; group += WARPS) {
      const Unit* units = network.units + group * network.n_units;
      const Unit delta = units[layer.deltas + j];
#pragma unroll
      for (int i = 0; i < TILE_INPUTS; ++i) {
        const Unit input = units[layer.inputs + i0 + min(i, n_inputs - 1)];
        for (int r = 0; r < GROUP_ROWS; ++r) sums[i] += input.of[r] * delta.of[r];
      }
    }
  }
  for (int i = 0; i < TILE_INPUTS; ++i) partials[WARP_ID][i][LANE] = sums[i];
  __syncthreads();
  real total = 0;
  for (int warp = 0; warp < WARPS; ++warp) total += partials[warp][WARP_ID][LANE];
  return total;
}

// Adds each coefficient's penalty, before the step and times `scale`, to its place in `penalties`.
DEVICE void update_tile(
    const Network& network, const Layer* layers, const Optimizer& optimizer, int tile, int n_groups,
    Step step, double scale, double* penalties) {
  int l = network.n_layers - 1;
  while (layers[l].first_tile > tile) --l;
  const Layer& layer = layers[l];
  const int own = tile - layer.first_tile, across = ((int)layer.n_outputs - 1) / TILE_OUTPUTS + 1;
  const int i0 = own / across * TILE_INPUTS, i = i0 + WARP_ID;
  const int j = own % across * TILE_OUTPUTS + LANE;
  const bool is_inside = i <= layer.n_inputs && j < layer.n_outputs, is_coef = i < layer.n_inputs;
  const int64 place = is_inside ? layer.weights + i * layer.n_outputs + j : 0;
  // Read early, so that the wait for them overlaps with the products.
  real weight = 0, m = 0, v = 0;
  double penalty = 0;
  if (is_inside) {
    weight = network.parameters[place], m = optimizer.first_moments[place],
    penalty = penalties[place];
    if (optimizer.rule == ADAM) v = optimizer.second_moments[place];
  }
  const real product = tile_products(network, layer, n_groups, i0, j);
  if (!is_inside) return;
  if (optimizer.rule == SUM) {
    optimizer.first_moments[place] = m + product;
    return;
  }
  if (is_coef) penalties[place] = penalty + weight * weight * (scale * optimizer.alpha / 2);
  const real decay = optimizer.decay, rate = step.rate, alpha = is_coef ? optimizer.alpha : 0;
  const real gradient = (product + alpha * weight) / (real)step.total_weight;
  if (optimizer.rule == ADAM) {
    m = decay * m + (real)(1 - optimizer.decay) * gradient;
    v = (real)optimizer.second_decay * v + (real)(1 - optimizer.second_decay) * gradient * gradient;
    weight -= rate * m / (sqrt(v) + (real)optimizer.epsilon);
    optimizer.second_moments[place] = v;
  } else {
    m = decay * m - rate * gradient;
    weight += optimizer.rule == NESTEROV ? decay * m - rate * gradient : m;
  }
  optimizer.first_moments[place] = m;
  network.parameters[place] = weight;
  if (l && is_coef) network.transposed[layer.transposed + j * layer.n_inputs + i] = weight;
}
