// One block takes a group of rows forward through the layers, and their errors back:
//
//   inputs[l + 1] = f(inputs[l] @ weights[l])
//   deltas[last]  = (outputs - targets) * sample_weight
//   deltas[l - 1] = (deltas[l] @ weights[l].T) * f'(inputs[l])
#pragma once
#include "engine/primitives/kernels/matrix.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "network.cuh"

struct Targets {
  const real* values;          // [..][n_outputs]
  const int* indices;          // each sample's row of those, or null for its own
  const real* sample_weights;  // or null
};

// Calls `finish(j, sums)` with column j of `inputs @ weights`, and then holds a barrier. Where the
// outputs are few, up to 16 threads share each one's terms.
template <class Finish>
DEVICE void multiply(
    const Unit* inputs, int n_inputs, const real* weights, int n_outputs, Finish finish) {
  __shared__ Unit partials[BLOCK_THREADS];
  int shift = 4;
  while (1 << shift < min(n_outputs, BLOCK_THREADS)) ++shift;
  const int across = 1 << shift, n_parts = BLOCK_THREADS >> shift, part = threadIdx.x >> shift;
  for (int first = 0; first < n_outputs; first += across) {
    const int j = first + (threadIdx.x & (across - 1));
    Unit sums{};
    if (j < n_outputs) {
#pragma unroll 8
      for (int i = part; i < n_inputs; i += n_parts) {
        const real weight = weights[(int64)i * n_outputs + j];
        const Unit input = inputs[i];
        for (int r = 0; r < GROUP_ROWS; ++r) sums.of[r] += input.of[r] * weight;
      }
    }
    if (n_parts > 1) {  // and so this is the only round
      partials[threadIdx.x] = sums;
      __syncthreads();
      for (int other = 1; !part && other < n_parts; ++other) {
        const Unit more = partials[threadIdx.x + other * across];
        for (int r = 0; r < GROUP_ROWS; ++r) sums.of[r] += more.of[r];
      }
    }
    if (!part && j < n_outputs) finish(j, sums);
  }
  __syncthreads();
}

DEVICE real activate(int activation, real value) {
  switch (activation) {
    case LOGISTIC:
      return 1 / (1 + exp(-value));
    case TANH:
      return tanh(value);
    case RELU:
      return value < 0 ? 0 : value;
    case EXP:
      return exp(value);
    default:
      return value;
  }
}

DEVICE real times_derivative(int activation, real output, real delta) {
  switch (activation) {
    case LOGISTIC:
      return delta * output * (1 - output);
    case TANH:
      return delta * (1 - output * output);
    case RELU:
      return output == 0 ? 0 : delta;
    default:
      return delta;
  }
}

// One output's share of a row's loss. The squared error is a mean over the outputs.
DEVICE real loss_of(int activation, real output, real target, int n_outputs) {
  if (activation == IDENTITY) return (output - target) * (output - target) / (2 * n_outputs);
  if (activation == EXP) return (target == 0 ? 0 : target * log(target / output)) - target + output;
  constexpr real EPSILON = sizeof(real) == 4 ? 0x1p-23 : 0x1p-52;
  const real clipped = output < EPSILON ? EPSILON : output > 1 - EPSILON ? 1 - EPSILON : output;
  if (target == 0 && activation == SOFTMAX) return 0;
  return -log(target == 0 ? 1 - clipped : clipped);
}

// A warp turns one row's scores, in lane `r` of the units, into its deltas. It returns the loss.
DEVICE real score_row(
    int activation, Unit* units, int r, int n_outputs, const real* targets, real sample_weight) {
  real largest = -INF, total = 0, loss = 0;
  if (activation == SOFTMAX) {
    for (int j = LANE; j < n_outputs; j += WARP_SIZE) largest = max(largest, units[j].of[r]);
    largest = warp_max((double)largest);
    for (int j = LANE; j < n_outputs; j += WARP_SIZE) total += exp(units[j].of[r] - largest);
    total = warp_sum(total);
  }
  for (int j = LANE; j < n_outputs; j += WARP_SIZE) {
    const real score = units[j].of[r];
    const real output =
        activation == SOFTMAX ? exp(score - largest) / total : activate(activation, score);
    loss += loss_of(activation, output, targets[j], n_outputs);
    units[j].of[r] = (output - targets[j]) * sample_weight;
  }
  return (n_outputs > 1 ? warp_sum(loss) : loss) * sample_weight;
}

// `samples` are the group's rows of X, with -1 past the batch's end.
DEVICE void gather_rows(const MatrixView<real>& X, const int* samples, Unit* inputs) {
  for (int i = threadIdx.x; i < X.width; i += BLOCK_THREADS) {
    Unit unit{};
    for (int r = 0; r < GROUP_ROWS; ++r)
      if (!X.indptr && samples[r] >= 0) unit.of[r] = X.values[samples[r] * X.width + i];
    inputs[i] = unit;
  }
  __syncthreads();
  if (!X.indptr) return;
  constexpr int PER_ROW = BLOCK_THREADS / GROUP_ROWS;
  if (const int r = threadIdx.x / PER_ROW; samples[r] >= 0) {
    const RowView<real> row = X.row(samples[r]);
    for (int i = threadIdx.x % PER_ROW; i < row.size; i += PER_ROW)
      inputs[row.indices[i]].of[r] = row.values[i];
  }
  __syncthreads();
}

// Fills the group's units from its first layer's inputs, and writes its rows' losses times `scale`.
DEVICE void backpropagate(
    const Network& network, const Layer* layers, const Targets& targets, const int* samples,
    Unit* units, double scale, double* losses) {
  const int last = network.n_layers - 1, hidden = network.hidden_activation;
  for (int l = 0; l <= last; ++l) {
    const Layer& layer = layers[l];
    Unit* outputs = units + (l == last ? layer.deltas : layers[l + 1].inputs);
    multiply(
        units + layer.inputs, layer.n_inputs + 1, network.parameters + layer.weights,
        layer.n_outputs, [&](int j, Unit sums) {
          for (int r = 0; l < last && r < GROUP_ROWS; ++r)
            sums.of[r] = activate(hidden, sums.of[r]);
          outputs[j] = sums;
        });
  }
  if (const int r = WARP_ID; r < GROUP_ROWS) {
    const int sample = samples[r], n_outputs = layers[last].n_outputs;
    Unit* scores = units + layers[last].deltas;
    if (sample < 0) {
      for (int j = LANE; j < n_outputs; j += WARP_SIZE) scores[j].of[r] = 0;
    } else {
      const int64 row = targets.indices ? targets.indices[sample] : sample;
      const real loss = score_row(
          network.output_activation, scores, r, n_outputs, targets.values + row * n_outputs,
          targets.sample_weights ? targets.sample_weights[sample] : 1);
      if (!LANE) losses[r] = loss * scale;
    }
  }
  __syncthreads();
  for (int l = last; l > 0; --l) {
    const Layer& layer = layers[l];
    multiply(
        units + layer.deltas, layer.n_outputs, network.transposed + layer.transposed,
        layer.n_inputs, [&](int i, Unit sums) {
          const Unit output = units[layer.inputs + i];
          for (int r = 0; r < GROUP_ROWS; ++r)
            sums.of[r] = times_derivative(hidden, output.of[r], sums.of[r]);
          units[layers[l - 1].deltas + i] = sums;
        });
  }
}
