// What greedy k-means++ keeps from one round to the next. kmeans_init.py has the equations.
#pragma once
#include "device/prelude.cuh"

struct Seeding {
  int64 n_rows, n_trials, chunk_rows, n_chunks;
  // [n_rows]
  const double* weights;
  // [n_rows][n_trials] Each row's squared distance to the nearest centre, were that candidate kept.
  real* closest;
  // [n_trials][n_chunks] The weighted sums of those over each chunk of rows.
  double* potentials;
};
