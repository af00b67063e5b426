// The slope and the curvature of the loss at each of scores[problem][row]. A thread takes every
// `lanes`-th row of one problem, and leaves in partials[lane][problem] its shares of the true loss,
// of the duality gap that rounding the loss off leaves, and of the size of what was rounded to find
// these. Blocks do not cooperate.
#include "margins.cuh"

extern "C" __global__ void margin_slopes(
    const double* __restrict__ scores, count problems, count rows,
    const Settings* __restrict__ all_settings, const double* __restrict__ targets,
    const double* __restrict__ weights, double epsilon, double* multipliers, count lanes,
    double* slopes, double* curvatures, double* partials) {
  const count problem = THREAD / lanes, lane = THREAD % lanes;
  if (problem >= problems) return;
  const Settings settings = all_settings[problem];
  const double width = settings.width, last_width = settings.last_width;
  double loss = 0, gap = 0, size = 0;
  for (count row = lane; row < rows; row += lanes) {
    const count at = problem * rows + row;
    const Goal goal(settings, targets[row], weights ? weights[row] : 1.0, epsilon);
    const double score = scores[at], distance = fabs(goal.excess(score));
    if (last_width > 0) multipliers[at] = goal.slope(score, multipliers[at], last_width, 1 / last_width);
    const double slope = goal.slope(score, width > 0 ? multipliers[at] : 0, width, 1 / width);
    slopes[at] = goal.cost * slope;
    if (width == 0) {
      curvatures[at] = slope != 0 || goal.low == goal.high ? 2 * goal.cost : 0;
      loss += goal.cost * distance * distance;
    } else {
      const bool is_curved = fabs(slope) < 1 && (slope != 0 || goal.low == goal.high);
      curvatures[at] = is_curved ? goal.cost / width : 0;
      loss += goal.cost * distance;
      gap += goal.cost * (distance - (slope == 0 ? 0 : slope * (score - (slope > 0 ? goal.high : goal.low))));
    }
    if (curvatures[at] > 0) size += goal.cost * fabs(score) * (width == 0 ? distance : 1);
  }
  partials += (lane * problems + problem) * 3;
  partials[0] = loss, partials[1] = gap, partials[2] = size;
}
