// Divides votes by the number of voters, and finds each row's first largest.
// A thread takes one row. Blocks do not cooperate.
//   votes    in/out  [n_rows][n_classes]
//   winners  out     [n_rows], or null
#include "device/prelude.cuh"

extern "C" __global__ void normalize_votes(
    double* votes, int64 n_rows, int64 n_classes, double n_voters, int* winners) {
  if (GLOBAL_THREAD >= n_rows) return;
  double* own = votes + GLOBAL_THREAD * n_classes;
  double largest = -INF;
  int winner = 0;
  for (int k = 0; k < n_classes; ++k) {
    const double share = own[k] /= n_voters;
    if (share > largest) largest = share, winner = k;
  }
  if (winners) winners[GLOBAL_THREAD] = winner;
}
