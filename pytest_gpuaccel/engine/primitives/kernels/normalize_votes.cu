// Divides votes[ballot][option] by `voters`, and with `winners` notes each ballot's first largest.
// A thread takes one ballot; blocks do not cooperate.
#include "device/prelude.cuh"

extern "C" __global__ void normalize_votes(
    double* votes, int64 ballots, int64 options, double voters, int* winners) {
  if (GLOBAL_THREAD >= ballots) return;
  double* own = votes + GLOBAL_THREAD * options;
  double largest = -INF;
  int winner = 0;
  for (int option = 0; option < options; ++option) {
    const double share = own[option] /= voters;
    if (share > largest) largest = share, winner = option;
  }
  if (winners) winners[GLOBAL_THREAD] = winner;
}
