// One step of descent: adds each point's pull, along its row of affinities, to its push, and moves
// it with momentum and a gain for each coordinate. state[point] holds its coordinates, their speeds
// and their gains. With `reports`, it also gives each point's share of the divergence before the
// step, and of the square of the gradient, gains included. A team takes one point: a warp, or where
// there are few points a single thread.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "student.cuh"

constexpr double EPSILON = 2.220446049250313e-16, MIN_GAIN = 0.01;

extern "C" __global__ void move_points(
    const real* __restrict__ values, const int* __restrict__ columns,
    const int64* __restrict__ starts, int64 points, int64 team, const Place* __restrict__ pushes,
    int64 lanes, const double* __restrict__ totals, int64 blocks, double exaggeration,
    double momentum, double rate, double least_odds, double* state,
    const Place* __restrict__ places, Place* moved, double* reports) {
  const int64 point = GLOBAL_THREAD / team;
  const int member = GLOBAL_THREAD % team;
  if (point >= points) return;
  const auto team_sum = [&](double value) { return team == 1 ? value : warp_sum(value); };
  double total = 0, divergence = 0, push[DIMENSIONS] = {}, squares = 0;
#pragma unroll 4
  for (int64 block = member; block < blocks; block += team) total += totals[block];
  total = fmax(team_sum(total), EPSILON);
  for (int64 lane = member; lane < lanes; lane += team)
    for (int d = 0; d < DIMENSIONS; ++d) push[d] += pushes[point * lanes + lane].at[d];

  const RowView<real> row = MatrixView<real>{values, columns, starts, points}.row(point);
  const Place own = places[point];
  real pull[DIMENSIONS] = {};
  for (int i = member; i < row.size; i += team) {
    Place gap;
    const real alike = likeness(own, places[row.column(i)], gap), affinity = row.values[i];
    for (int d = 0; d < DIMENSIONS; ++d) pull[d] += affinity * alike * gap.at[d];
    if (reports) {
      const double wanted = affinity * exaggeration;
      divergence += wanted * log(fmax(wanted, least_odds) / fmax(alike / total, least_odds));
    }
  }
  for (int d = 0; d < DIMENSIONS; ++d) {
    const double slope =
        team_sum(exaggeration * pull[d] - push[d] / total) * (2.0 * (FREEDOM + 1) / FREEDOM);
    if (member) continue;
    double *own_state = state + point * 3 * DIMENSIONS + d, &speed = own_state[DIMENSIONS],
           &gain = own_state[2 * DIMENSIONS];
    gain = fmax(speed * slope < 0 ? gain + 0.2 : gain * 0.8, MIN_GAIN);
    speed = momentum * speed - rate * gain * slope;
    moved[point].at[d] = *own_state += speed;
    squares += gain * slope * gain * slope;
  }
  if (!reports) return;
  divergence = team_sum(divergence);
  if (member == 0) reports[2 * point] = divergence, reports[2 * point + 1] = squares;
}
