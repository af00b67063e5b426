// The slope and the curvature of the loss at each of scores[problem][row]. A thread takes every
// `lanes`-th row of one problem, and leaves in partials[lane][problem] its shares of `Totals` in
// margin_loss.py. Blocks do not cooperate.
#include "device/prelude.cuh"
#include "margins.cuh"

extern "C" __global__ void margin_slopes(
    const double* __restrict__ scores, int64 problems, int64 rows,
    const Settings* __restrict__ all_settings, const double* __restrict__ targets,
    const double* __restrict__ weights, double epsilon, double* multipliers, int64 lanes,
    double* slopes, double* curvatures, double* partials) {
  const int64 problem = GLOBAL_THREAD / lanes, lane = GLOBAL_THREAD % lanes;
  if (problem >= problems) return;
  const Settings settings = all_settings[problem];
  const double width = settings.width, last_width = settings.last_width,
               stiffness = stiffness_of(width);
  double loss = 0, gap = 0, drift = 0, size = 0;
  for (int64 row = lane; row < rows; row += lanes) {
    const int64 at = problem * rows + row;
    const Goal goal(settings, targets[row], weights ? weights[row] : 1.0, epsilon);
    const double score = scores[at], distance = fabs(goal.excess(score));
    double multiplier = multipliers[at];
    if (last_width > 0)
      multipliers[at] = multiplier =
          goal.slope(score + last_width * multiplier, stiffness_of(last_width));
    const double slope = goal.slope(score + width * multiplier, stiffness);
    const bool is_curved = (slope != 0 || goal.low == goal.high) && (IS_SQUARED || fabs(slope) < 1);
    slopes[at] = goal.cost * slope;
    curvatures[at] = is_curved ? goal.cost * stiffness : 0;

    const double own_loss = IS_SQUARED ? distance * distance : distance;
    const double past_edge = slope == 0 ? 0 : score - (slope > 0 ? goal.high : goal.low);
    loss += goal.cost * own_loss;
    gap += goal.cost * (own_loss - slope * (past_edge - (IS_SQUARED ? slope / 4 : 0)));
    drift += goal.cost * width * (slope - multiplier) * (slope - multiplier);
    if (is_curved) size += goal.cost * fabs(score) * (IS_SQUARED ? distance : 1);
  }
  partials += (lane * problems + problem) * 4;
  partials[0] = loss, partials[1] = gap, partials[2] = drift, partials[3] = size;
}
