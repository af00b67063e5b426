// For each trial step size t, how much the derivative of the smoothed loss in hinge.cuh, along a
// search direction, grows from the scores to `scores + t * changes`:
//
//   sum over the samples of cost * change * (slope(score + t * change) - slope(score))
//
// A thread takes one trial of one problem and every `n_partials`-th sample, so that a warp reads
// one sample at a time. Blocks do not cooperate.
//
//   scores        in   [n_problems][n_samples]
//   all_settings  in   [n_problems]
//   targets       in   [n_samples]
//   weights       in   [n_samples], or null for ones
//   multipliers   in   [n_problems][n_samples]
//   changes       in   [n_problems][n_samples], of the scores, for a step of size 1
//   step_sizes    in   [n_problems][n_trials]
//   partials      out  [n_partials][n_problems][n_trials], for reduce_partials
#include "device/prelude.cuh"
#include "hinge.cuh"

struct SearchShape {
  int64 n_partials, n_trials;
};

extern "C" __global__ void hinge_line_search(
    HingeBatch batch, const double* __restrict__ scores,
    const ProblemSettings* __restrict__ all_settings, const double* __restrict__ targets,
    const double* __restrict__ weights, const double* __restrict__ multipliers, SearchShape shape,
    const double* __restrict__ changes, const double* __restrict__ step_sizes, double* partials) {
  const int64 n_entries = batch.n_problems * shape.n_trials;
  const int64 entry = GLOBAL_THREAD % n_entries, partial = GLOBAL_THREAD / n_entries;
  if (partial >= shape.n_partials) return;
  const int64 problem = entry / shape.n_trials;
  const ProblemSettings settings = all_settings[problem];
  const double curvature = curvature_of(settings.smoothing), step_size = step_sizes[entry];
  double growth = 0;
#pragma unroll 4
  for (int64 i = partial; i < batch.n_samples; i += shape.n_partials) {
    const int64 at = problem * batch.n_samples + i;
    const SampleLoss sample(settings, targets[i], weights ? weights[i] : 1.0, batch.epsilon);
    const double shifted = scores[at] + settings.smoothing * multipliers[at], change = changes[at];
    growth +=
        sample.cost * change *
        (sample.slope(shifted + step_size * change, curvature) - sample.slope(shifted, curvature));
  }
  partials[GLOBAL_THREAD] = growth;
}
