// Computes the first and second derivatives of the smoothed loss in hinge.cuh at each score, and
// the sums of `LossTotals` in hinge_loss.py. If the settings ask, it first updates each multiplier.
// A thread takes every `n_partials`-th sample of one problem. Blocks do not cooperate.
//
//   scores        in      [n_problems][n_samples]
//   all_settings  in      [n_problems]
//   targets       in      [n_samples]
//   weights       in      [n_samples], or null for ones
//   multipliers   in/out  [n_problems][n_samples]
//   slopes        out     [n_problems][n_samples], times the costs
//   curvatures    out     [n_problems][n_samples], times the costs
//   partials      out     [n_partials][n_problems][4], for reduce_partials
#include "device/prelude.cuh"
#include "hinge.cuh"

extern "C" __global__ void hinge_derivatives(
    HingeBatch batch, const double* __restrict__ scores,
    const ProblemSettings* __restrict__ all_settings, const double* __restrict__ targets,
    const double* __restrict__ weights, double* multipliers, int64 n_partials, double* slopes,
    double* curvatures, double* partials) {
  const int64 problem = GLOBAL_THREAD / n_partials, partial = GLOBAL_THREAD % n_partials;
  if (problem >= batch.n_problems) return;
  const ProblemSettings settings = all_settings[problem];
  const double smoothing = settings.smoothing, previous_smoothing = settings.previous_smoothing;
  const double curvature = curvature_of(smoothing);
  double loss = 0, gap = 0, multiplier_change = 0, magnitude = 0;
  for (int64 i = partial; i < batch.n_samples; i += n_partials) {
    const int64 at = problem * batch.n_samples + i;
    const SampleLoss sample(settings, targets[i], weights ? weights[i] : 1.0, batch.epsilon);
    const double score = scores[at], distance = fabs(sample.excess(score));
    double multiplier = multipliers[at];
    if (previous_smoothing > 0) {
      multiplier =
          sample.slope(score + previous_smoothing * multiplier, curvature_of(previous_smoothing));
      multipliers[at] = multiplier;
    }
    const double slope = sample.slope(score + smoothing * multiplier, curvature);
    const bool is_curved =
        (slope != 0 || sample.low == sample.high) && (IS_SQUARED || fabs(slope) < 1);
    slopes[at] = sample.cost * slope;
    curvatures[at] = is_curved ? sample.cost * curvature : 0;

    const double exact_loss = IS_SQUARED ? distance * distance : distance;
    const double past_edge = slope == 0 ? 0 : score - (slope > 0 ? sample.high : sample.low);
    loss += sample.cost * exact_loss;
    gap += sample.cost * (exact_loss - slope * (past_edge - (IS_SQUARED ? slope / 4 : 0)));
    multiplier_change += sample.cost * smoothing * (slope - multiplier) * (slope - multiplier);
    if (is_curved) magnitude += sample.cost * fabs(score) * (IS_SQUARED ? distance : 1);
  }
  partials += (partial * batch.n_problems + problem) * 4;
  partials[0] = loss;
  partials[1] = gap;
  partials[2] = multiplier_change;
  partials[3] = magnitude;
}
