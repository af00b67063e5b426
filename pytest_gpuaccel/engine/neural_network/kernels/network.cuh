// A multi-layer perceptron's arrays, as network.py lays them out.
#pragma once
#include "device/prelude.cuh"

constexpr int MAX_LAYERS = 64, GROUP_ROWS = 4;
// The weights that one block updates.
constexpr int TILE_INPUTS = WARPS, TILE_OUTPUTS = WARP_SIZE;

enum Activation { IDENTITY, LOGISTIC, TANH, RELU, SOFTMAX, EXP };

// One unit's values for a group of a batch's rows.
struct alignas(16) Unit {
  real of[GROUP_ROWS];
};

struct Layer {
  int64 n_inputs, n_outputs;
  // Where its weights begin in the parameters: [n_inputs + 1][n_outputs], the intercepts last.
  int64 weights;
  // Where they begin in `transposed`, as [n_outputs][n_inputs]. The first layer needs none.
  int64 transposed;
  // Where, among a group's units, its inputs begin, which a unit of ones follows, and its deltas.
  int64 inputs, deltas;
  // How many tiles the layers before it have.
  int64 first_tile;
};

struct Network {
  const Layer* layers;
  int64 n_layers, n_tiles, hidden_activation, output_activation;
  real* parameters;
  real* transposed;
  Unit* units;  // [groups][n_units]
  int64 n_units;
};
