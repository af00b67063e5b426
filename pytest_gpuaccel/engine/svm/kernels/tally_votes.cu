// Counts each class's wins in decisions[row][pair]. winners[row] is the first class with the most.
// With `scores`, they are scikit-learn's one-versus-rest scores instead: the wins, and less than a
// third more or less for the sum of the margins. A thread takes one row; blocks do not cooperate.
#include "device/prelude.cuh"
#include "pairs.cuh"

extern "C" __global__ void tally_votes(
    const double* __restrict__ decisions, int64 rows, int64 classes, double* scores, int* winners) {
  const int64 row = GLOBAL_THREAD;
  if (row >= rows) return;
  decisions += row * (classes * (classes - 1) / 2);
  double best = -INF;
  int winner = 0;
  for (int64 own = 0; own < classes; ++own) {
    double score = 0, margins = 0;
    for (int64 other = 0; other < classes; ++other) {
      if (other == own) continue;
      const double decision = decisions[pair_of(own, other, classes)];
      // At exactly zero, libsvm gives the win to the second class, and the scores to the first.
      const bool first_wins = scores ? !(decision < 0) : decision > 0;
      score += first_wins == (own < other);
      margins += own < other ? decision : -decision;
    }
    if (scores) scores[row * classes + own] = score += margins / (3 * (fabs(margins) + 1));
    if (score > best) best = score, winner = own;
  }
  winners[row] = winner;
}
