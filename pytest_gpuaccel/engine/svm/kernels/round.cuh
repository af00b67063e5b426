// What the kernels of one round on the working sets pass to each other; see rounds.py.
#pragma once
#include "device/prelude.cuh"

struct Round {
  int64 set_size;
  // [n_problems][set_size] Variables' numbers, or -1.
  int64* working_sets;
  // [n_variables] Each one's row of the data.
  const int64* sample_of;
  // [n_problems][set_size][set_size] The kernel matrix within each working set.
  float* matrices;
  // [n_problems] The steps that each problem may still take, which is zero once it is solved.
  int64* steps_left;
  // [n_problems] How many coefficients the round changed.
  int64* n_changed;
  // [n_problems][set_size] Those variables' rows of the data, and their changes, from the start.
  int64* changed_samples;
  double* changes;
};
