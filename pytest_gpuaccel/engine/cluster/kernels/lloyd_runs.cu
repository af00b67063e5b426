// Whole runs of Lloyd's algorithm on a small problem, one for each block. lloyd.py has the
// equations and the rules for stopping. A run that meets an empty cluster, or that needs more than
// `max_steps` iterations, gives up and leaves its `n_iter` at zero.
//
//   X        in      [n_rows][n_features], centred
//   weights  in      [n_rows]
//   centers  in/out  [runs][n_clusters][n_features]
//   bias     in      [runs][n_clusters] -|c|^2 / 2 of the first centres
//   labels   out     [runs][n_rows]
//   results  out     [runs][2] the inertia and `n_iter`, both zero at first
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

// Of n_clusters * (n_features + 1).
constexpr int MAX_SUMS = 1024;

struct LloydProblem {
  int64 n_rows, n_features, n_clusters, max_iter, max_steps;
  double tolerance;
};

extern "C" __global__ void lloyd_runs(
    const real* __restrict__ X, const double* __restrict__ weights, LloydProblem problem,
    real* centers, const real* __restrict__ bias, int* labels, double* results) {
  __shared__ real points[MAX_SUMS], own_bias[MAX_SUMS / 2];
  __shared__ double sums[MAX_SUMS];
  const int n = problem.n_rows, d = problem.n_features, k = problem.n_clusters, t = threadIdx.x;
  const int n_sums = k * (d + 1), n_parts = max(BLOCK_THREADS / n_sums, 1);
  centers += blockIdx.x * k * d, labels += (int64)blockIdx.x * n, results += 2 * blockIdx.x;
  for (int i = t; i < k * d; i += BLOCK_THREADS) points[i] = centers[i];
  for (int c = t; c < k; c += BLOCK_THREADS) own_bias[c] = bias[blockIdx.x * k + c];
  __syncthreads();

  // With the rounding of nearest_centers. Returns whether any label changed.
  const auto assign = [&](bool is_first) {
    bool changed = is_first;
    for (int row = t; row < n; row += BLOCK_THREADS) {
      real best = -INF;
      int label = 0;
#pragma unroll 2
      for (int c = 0; c < k; ++c) {
        real score = 0;
#pragma unroll 4
        for (int j = 0; j < d; ++j) score = fma(X[row * d + j], points[c * d + j], score);
        if ((score += own_bias[c]) > best) best = score, label = c;
      }
      changed = changed || labels[row] != label;
      labels[row] = label;
    }
    return __syncthreads_count(changed) > 0;
  };
  const auto sum_of = [&](int c, int j) {
    double sum = 0;
    for (int part = 0; part < n_parts; ++part) sum += sums[part * n_sums + c * (d + 1) + j];
    return sum;
  };

  int n_iter = 0;
  for (bool is_done = false; !is_done;) {
    if (n_iter == problem.max_steps) return;
    const bool changed = assign(!n_iter++);
    // Each sum adds its rows in a fixed order, so a fit repeats exactly.
    for (int slot = t; slot < n_parts * n_sums; slot += BLOCK_THREADS) {
      const int c = slot % n_sums / (d + 1), j = slot % (d + 1);
      double sum = 0;
#pragma unroll 8
      for (int row = slot / n_sums; row < n; row += n_parts) {
        const double term = weights[row] * (j < d ? X[row * d + j] : 1);
        if (labels[row] == c) sum += term;
      }
      sums[slot] = sum;
    }
    __syncthreads();
    double own_shift = 0, shift;
    bool is_empty = false;
    for (int c = t; c < k; c += BLOCK_THREADS) {
      const double weight = sum_of(c, d);
      double squared_norm = 0;
      is_empty = is_empty || !(weight > 0);
      for (int j = 0; j < d; ++j) {
        const real mean = sum_of(c, j) / weight;
        own_shift += (double)(mean - points[c * d + j]) * (mean - points[c * d + j]);
        squared_norm += (double)mean * mean;
        points[c * d + j] = mean;
      }
      own_bias[c] = -squared_norm / 2;
    }
    if (__syncthreads_count(is_empty)) return;
    block_scan(own_shift, shift);
    is_done = !changed || shift <= problem.tolerance || n_iter == problem.max_iter;
    if (is_done && changed) assign(false);
  }

  double own_inertia = 0, inertia;
  for (int row = t; row < n; row += BLOCK_THREADS) {
    double squares = 0;
    for (int j = 0; j < d; ++j) {
      const double difference = X[row * d + j] - points[labels[row] * d + j];
      squares += difference * difference;
    }
    own_inertia += weights[row] * squares;
  }
  block_scan(own_inertia, inertia);
  for (int i = t; i < k * d; i += BLOCK_THREADS) centers[i] = points[i];
  if (!t) results[0] = inertia, results[1] = n_iter;
}
