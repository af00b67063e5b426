// Turns one-versus-one decisions into class probabilities p, by the second method of Wu, Lin and
// Weng (2004). Each pair's Platt sigmoid gives r[i][j], the probability that i beats j. Then it
//
//   minimises p'Qp with sum(p) = 1,   Q[i][i] = sum over j of r[j][i]^2,
//                                     Q[i][j] = -r[j][i] * r[i][j]
//
// by coordinate descent, which stops where libsvm's does: when every (Qp)[i] is near p'Qp.
// A thread takes one row. Blocks do not cooperate.
//
//   decisions      in/out   [n_rows][n_pairs]; overwritten with r
//   sigmoids       in       [2][n_pairs], Platt's A and B
//   Qp             scratch  [n_rows][n_classes]
//   probabilities  out      [n_rows][n_classes]
#include "device/prelude.cuh"
#include "pairs.cuh"

constexpr double MIN_PROBABILITY = 1e-7, TOLERANCE = 0.005;
constexpr int64 MIN_SWEEP_LIMIT = 100;

extern "C" __global__ void pairwise_coupling(
    double* decisions, int64 n_rows, int64 n_classes, const double* __restrict__ sigmoids,
    double* Qp, double* probabilities) {
  const int64 row = GLOBAL_THREAD, n_pairs = n_classes * (n_classes - 1) / 2;
  if (row >= n_rows) return;
  decisions += row * n_pairs;
  Qp += row * n_classes;
  probabilities += row * n_classes;
  for (int64 pair = 0; pair < n_pairs; ++pair) {
    const double probability =
        1 / (1 + exp(sigmoids[pair] * decisions[pair] + sigmoids[n_pairs + pair]));
    decisions[pair] = fmin(fmax(probability, MIN_PROBABILITY), 1 - MIN_PROBABILITY);
  }
  // r[j][i]
  const auto loses = [&](int64 i, int64 j) {
    const double first_wins = decisions[pair_index(i, j, n_classes)];
    return i < j ? 1 - first_wins : first_wins;
  };
  const auto Q = [&](int64 i, int64 j) {
    if (i != j) return -loses(i, j) * loses(j, i);
    double sum = 0;
    for (int64 k = 0; k < n_classes; ++k) {
      if (k != i) sum += loses(i, k) * loses(i, k);
    }
    return sum;
  };

  for (int64 i = 0; i < n_classes; ++i) probabilities[i] = 1.0 / n_classes;
  for (int64 sweep = 0; sweep < max(MIN_SWEEP_LIMIT, n_classes); ++sweep) {
    double pQp = 0, error = 0;
    for (int64 i = 0; i < n_classes; ++i) {
      double sum = 0;
      for (int64 j = 0; j < n_classes; ++j) sum += Q(i, j) * probabilities[j];
      Qp[i] = sum;
      pQp += probabilities[i] * sum;
    }
    for (int64 i = 0; i < n_classes; ++i) error = fmax(error, fabs(Qp[i] - pQp));
    if (error < TOLERANCE / n_classes) return;
    for (int64 i = 0; i < n_classes; ++i) {
      const double curvature = Q(i, i), step = (pQp - Qp[i]) / curvature;
      const double shrink = 1 / (1 + step);  // so that the probabilities add up to 1 again
      probabilities[i] += step;
      pQp = (pQp + step * (step * curvature + 2 * Qp[i])) * shrink * shrink;
      for (int64 j = 0; j < n_classes; ++j) {
        Qp[j] = (Qp[j] + step * (j == i ? curvature : Q(i, j))) * shrink;
        probabilities[j] *= shrink;
      }
    }
  }
}
