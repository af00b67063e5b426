// How much the loss's slope along `moves` has grown after each of strides[problem][trial]. A thread
// takes one trial and every `lanes`-th row, so that a warp reads one row at a time, and leaves its
// share in partials[lane][problem][trial]. Blocks do not cooperate.
#include "margins.cuh"

extern "C" __global__ void margin_search(
    const double* __restrict__ scores, count problems, count rows,
    const Settings* __restrict__ all_settings, const double* __restrict__ targets,
    const double* __restrict__ weights, double epsilon, const double* __restrict__ multipliers,
    count lanes, const double* __restrict__ moves, const double* __restrict__ strides, count trials,
    double* partials) {
  const count entry = THREAD % (problems * trials), lane = THREAD / (problems * trials);
  if (lane >= lanes) return;
  const count problem = entry / trials;
  const Settings settings = all_settings[problem];
  const double width = settings.width, sharpness = 1 / width, stride = strides[entry];
  double growth = 0;
#pragma unroll 4
  for (count row = lane; row < rows; row += lanes) {
    const count at = problem * rows + row;
    const Goal goal(settings, targets[row], weights ? weights[row] : 1.0, epsilon);
    const double score = scores[at], move = moves[at], multiplier = width > 0 ? multipliers[at] : 0;
    const double after = goal.slope(score + stride * move, multiplier, width, sharpness);
    growth += goal.cost * move * (after - goal.slope(score, multiplier, width, sharpness));
  }
  partials[THREAD] = growth;
}
