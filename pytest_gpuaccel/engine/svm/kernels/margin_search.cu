// How much the loss's slope along `moves` has grown after each of strides[problem][trial]. A thread
// takes one trial and every `lanes`-th row, so that a warp reads one row at a time, and leaves its
// share in partials[lane][problem][trial]. Blocks do not cooperate.
#include "device/prelude.cuh"
#include "margins.cuh"

extern "C" __global__ void margin_search(
    const double* __restrict__ scores, int64 problems, int64 rows,
    const Settings* __restrict__ all_settings, const double* __restrict__ targets,
    const double* __restrict__ weights, double epsilon, const double* __restrict__ multipliers,
    int64 lanes, const double* __restrict__ moves, const double* __restrict__ strides, int64 trials,
    double* partials) {
  const int64 entry = GLOBAL_THREAD % (problems * trials),
              lane = GLOBAL_THREAD / (problems * trials);
  if (lane >= lanes) return;
  const int64 problem = entry / trials;
  const Settings settings = all_settings[problem];
  const double stiffness = stiffness_of(settings.width), stride = strides[entry];
  double growth = 0;
#pragma unroll 4
  for (int64 row = lane; row < rows; row += lanes) {
    const int64 at = problem * rows + row;
    const Goal goal(settings, targets[row], weights ? weights[row] : 1.0, epsilon);
    const double shifted = scores[at] + settings.width * multipliers[at], move = moves[at];
    growth += goal.cost * move *
              (goal.slope(shifted + stride * move, stiffness) - goal.slope(shifted, stiffness));
  }
  partials[GLOBAL_THREAD] = growth;
}
