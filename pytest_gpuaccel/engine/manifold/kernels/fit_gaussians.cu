// Turns each row of distances into its point's odds of picking each other as a neighbour: a
// Gaussian whose entropy is `wanted`. The search for its precision takes scikit-learn's steps, on
// squares rounded to float32 as there, so it stops at the same value. With `has_own`, a row holds
// every point, and skips its own. A warp takes one row, and a lane every 32nd of its distances.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

constexpr int MAX_STEPS = 100;
constexpr float ENTROPY_TOLERANCE = 1e-5f, MIN_TOTAL = 1e-8f;
constexpr double NEAR_UNDERFLOW = 1e-250;

extern "C" __global__ void fit_gaussians(
    double* distances, int64 rows, int64 width, int64 has_own, double wanted, double* precisions) {
  const int64 row = GLOBAL_THREAD / WARP_SIZE, skipped = has_own ? row : -1;
  if (row >= rows) return;
  double* own = distances + row * width;
  for (int64 i = LANE; i < width; i += WARP_SIZE) own[i] = (float)(own[i] * own[i]);
  double precision = 1, low = 0, high = INF, total;
  for (int step = 1;; ++step) {
    double moment = total = 0;
    for (int64 i = LANE; i < width; i += WARP_SIZE) {
      const double odds = i == skipped ? 0 : exp(-own[i] * precision);
      total += odds, moment += own[i] * odds;
    }
    total = warp_sum(total), moment = warp_sum(moment);
    if (total == 0) total = MIN_TOTAL;
    double mean = moment / total;
    // With more equally near points than the perplexity, the search ends where their odds
    // underflow. There the products lose their digits, unless the odds are divided first, as in
    // scikit-learn.
    if (total < NEAR_UNDERFLOW) {
      mean = 0;
      for (int64 i = LANE; i < width; i += WARP_SIZE)
        mean += i == skipped ? 0 : own[i] * (exp(-own[i] * precision) / total);
      mean = warp_sum(mean);
    }
    const double excess = log(total) + precision * mean - wanted;
    if (fabs(excess) <= ENTROPY_TOLERANCE || step == MAX_STEPS) break;
    (excess > 0 ? low : high) = precision;
    precision = high == INF ? 2 * precision : (low + high) / 2;
  }
  for (int64 i = LANE; i < width; i += WARP_SIZE)
    own[i] = i == skipped ? 0 : exp(-own[i] * precision) / total;
  if (LANE == 0) precisions[row] = precision;
}
