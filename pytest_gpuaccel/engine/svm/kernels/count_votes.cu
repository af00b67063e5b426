// Counts each class's votes among the one-versus-one decisions, and picks the first with the most.
// With `scores`, it goes by scikit-learn's one-versus-rest scores instead, which break ties:
//
//   votes + confidence / (3 (|confidence| + 1)),   confidence = the sum of the class's decisions
//
// A thread takes one row. Blocks do not cooperate.
//
//   decisions  in   [n_rows][n_pairs], positive for a pair's first class
//   scores     out  [n_rows][n_classes], or null
//   winners    out  [n_rows]
#include "device/prelude.cuh"
#include "pairs.cuh"

extern "C" __global__ void count_votes(
    const double* __restrict__ decisions, int64 n_rows, int64 n_classes, double* scores,
    int* winners) {
  const int64 row = GLOBAL_THREAD;
  if (row >= n_rows) return;
  decisions += row * (n_classes * (n_classes - 1) / 2);
  double best = -INF;
  int winner = 0;
  for (int64 i = 0; i < n_classes; ++i) {
    double score = 0, confidence = 0;
    for (int64 j = 0; j < n_classes; ++j) {
      if (j == i) continue;
      const double decision = decisions[pair_index(i, j, n_classes)];
      // At exactly zero, libsvm gives the win to the second class, and the scores to the first.
      const bool first_wins = scores ? !(decision < 0) : decision > 0;
      score += first_wins == (i < j);
      confidence += i < j ? decision : -decision;
    }
    if (scores) {
      score += confidence / (3 * (fabs(confidence) + 1));
      scores[row * n_classes + i] = score;
    }
    if (score > best) {
      best = score;
      winner = i;
    }
  }
  winners[row] = winner;
}
