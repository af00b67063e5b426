// Divides votes[ballot][option] by `voters`, and with `winners` notes each ballot's first largest.
// A thread takes one ballot; blocks do not cooperate.
extern "C" __global__ void share_votes(
    double* votes, count ballots, count options, double voters, int* winners) {
  if (THREAD >= ballots) return;
  double* own = votes + THREAD * options;
  double largest = -INFINITE;
  int winner = 0;
  for (int option = 0; option < options; ++option) {
    const double share = own[option] /= voters;
    if (share > largest) largest = share, winner = option;
  }
  if (winners) winners[THREAD] = winner;
}
