// Turns decisions[row][pair] into each pair's chances by its sigmoid, in place, and those into
// chances[row][class] by the second method of Wu, Lin and Weng (2004): coordinate descent on
// p'Qp, which stops where libsvm's does. `pulls` is room for Qp. A thread takes one row.
#include "device/prelude.cuh"
#include "pairs.cuh"

constexpr double MIN_CHANCE = 1e-7, TOLERANCE = 0.005;
constexpr int64 MIN_SWEEPS = 100;

extern "C" __global__ void couple_chances(
    double* decisions, int64 rows, int64 classes, const double* __restrict__ sigmoids,
    double* pulls, double* chances) {
  const int64 row = GLOBAL_THREAD, pairs = classes * (classes - 1) / 2;
  if (row >= rows) return;
  decisions += row * pairs, pulls += row * classes, chances += row * classes;
  for (int64 pair = 0; pair < pairs; ++pair) {
    const double chance = 1 / (1 + exp(sigmoids[pair] * decisions[pair] + sigmoids[pairs + pair]));
    decisions[pair] = fmin(fmax(chance, MIN_CHANCE), 1 - MIN_CHANCE);
  }
  const auto loses = [&](int64 own, int64 other) {
    const double first_wins = decisions[pair_of(own, other, classes)];
    return own < other ? 1 - first_wins : first_wins;
  };
  const auto q = [&](int64 own, int64 other) {
    if (own != other) return -loses(own, other) * loses(other, own);
    double sum = 0;
    for (int64 rival = 0; rival < classes; ++rival)
      if (rival != own) sum += loses(own, rival) * loses(own, rival);
    return sum;
  };

  for (int64 own = 0; own < classes; ++own) chances[own] = 1.0 / classes;
  for (int64 sweep = 0; sweep < max(MIN_SWEEPS, classes); ++sweep) {
    double mean_pull = 0, error = 0;
    for (int64 own = 0; own < classes; ++own) {
      double pull = 0;
      for (int64 other = 0; other < classes; ++other) pull += q(own, other) * chances[other];
      pulls[own] = pull;
      mean_pull += chances[own] * pull;
    }
    for (int64 own = 0; own < classes; ++own) error = fmax(error, fabs(pulls[own] - mean_pull));
    if (error < TOLERANCE / classes) return;
    for (int64 own = 0; own < classes; ++own) {
      const double curvature = q(own, own), step = (mean_pull - pulls[own]) / curvature;
      const double shrink = 1 / (1 + step);  // so that the chances add up to 1 again
      chances[own] += step;
      mean_pull = (mean_pull + step * (step * curvature + 2 * pulls[own])) * shrink * shrink;
      for (int64 other = 0; other < classes; ++other) {
        pulls[other] = (pulls[other] + step * (other == own ? curvature : q(own, other))) * shrink;
        chances[other] *= shrink;
      }
    }
  }
}
