// Turns each row of distances into t-SNE's conditional probabilities. For point i it finds the
// precision beta at which the entropy H is ln(perplexity):
//
//   p(j|i) = exp(-beta d_j^2) / S,  S = sum_j exp(-beta d_j^2)
//   H      = ln S + beta sum_j d_j^2 p(j|i)
//
// It doubles beta from 1 until H is too low, and then bisects. These are scikit-learn's steps, on
// squares rounded to float32 as there, so it stops at the same value.
//
// A warp takes one row, and a lane every 32nd of its distances.
//
//   distances      in/out  [n_rows][n_columns] d, which becomes p
//   skip_diagonal  in      whether a row holds every point, so that it must skip its own
//   entropy        in      ln(perplexity)
//   betas          out     [n_rows]
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

constexpr int MAX_STEPS = 100;
constexpr float ENTROPY_TOLERANCE = 1e-5f, MIN_TOTAL = 1e-8f;
constexpr double NEAR_UNDERFLOW = 1e-250;

extern "C" __global__ void binary_search_perplexity(
    double* distances, int64 n_rows, int64 n_columns, int64 skip_diagonal, double entropy,
    double* betas) {
  const int64 point = GLOBAL_THREAD / WARP_SIZE, skipped = skip_diagonal ? point : -1;
  if (point >= n_rows) return;
  double* row = distances + point * n_columns;
  for (int64 j = LANE; j < n_columns; j += WARP_SIZE) row[j] = (float)(row[j] * row[j]);
  double beta = 1, beta_min = 0, beta_max = INF, total;
  for (int step = 1;; ++step) {
    double moment = total = 0;
    for (int64 j = LANE; j < n_columns; j += WARP_SIZE) {
      const double weight = j == skipped ? 0 : exp(-row[j] * beta);
      total += weight;
      moment += row[j] * weight;
    }
    total = warp_sum(total);
    moment = warp_sum(moment);
    if (total == 0) total = MIN_TOTAL;
    double mean = moment / total;
    // With more equally near points than the perplexity, the search ends where their weights
    // underflow. There the products lose their digits, unless the weights are divided first, as in
    // scikit-learn.
    if (total < NEAR_UNDERFLOW) {
      mean = 0;
      for (int64 j = LANE; j < n_columns; j += WARP_SIZE) {
        mean += j == skipped ? 0 : row[j] * (exp(-row[j] * beta) / total);
      }
      mean = warp_sum(mean);
    }
    const double excess = log(total) + beta * mean - entropy;
    if (fabs(excess) <= ENTROPY_TOLERANCE || step == MAX_STEPS) break;
    (excess > 0 ? beta_min : beta_max) = beta;
    beta = beta_max == INF ? 2 * beta : (beta_min + beta_max) / 2;
  }
  for (int64 j = LANE; j < n_columns; j += WARP_SIZE) {
    row[j] = j == skipped ? 0 : exp(-row[j] * beta) / total;
  }
  if (LANE == 0) betas[point] = beta;
}
