// Fills each missing cell with the mean of its column over the nearest donors that have a value
// there. Of equally near donors, the first ones count. With `by_distance`, each weighs the inverse
// of its distance, and any at distance zero count alone. A cell with no donor gets `means`.
// `threads_per_cell` adjacent lanes, a power of two, share a cell. In each pass over the donors,
// every lane keeps the next KEPT of its own, and then they merge those.
//   distances  in   [n_queries][n_donors], from nan_distances
//   donors     in   [n_columns][n_donors], with NaN for what is missing
//   means      in   [n_columns]
//   cells      in   [n_cells], each as query * n_columns + column
//   queries    out  [n_queries][n_columns], at those cells
#include "device/prelude.cuh"

constexpr int KEPT = 8;

struct Search {
  int64 n_donors, n_columns, n_neighbors, by_distance, threads_per_cell;
};

struct Neighbor {
  real distance;
  int donor;

  DEVICE bool operator<(const Neighbor& other) const {
    return distance < other.distance || (distance == other.distance && donor < other.donor);
  }
};

extern "C" __global__ void average_donors(
    const real* __restrict__ distances, const real* __restrict__ donors,
    const double* __restrict__ means, const int64* __restrict__ cells, int64 n_cells, Search search,
    real* queries) {
  const int lanes = search.threads_per_cell, lane = GLOBAL_THREAD % lanes;
  // The threads past the end still take part in the shuffles.
  const bool is_real = GLOBAL_THREAD / lanes < n_cells;
  const int64 cell = is_real ? cells[GLOBAL_THREAD / lanes] : 0, column = cell % search.n_columns;
  const int n_donors = is_real ? search.n_donors : 0;
  distances += cell / search.n_columns * search.n_donors;
  donors += column * search.n_donors;

  const Neighbor none = {(real)INF, -1};  // which an infinitely far donor does not come before
  Neighbor last = {-1, -1};
  double sum = 0, total = 0;
  bool has_twin = false;
  for (int64 left = search.n_neighbors; left > 0; left -= KEPT) {
    Neighbor nearest[KEPT];
#pragma unroll
    for (int i = 0; i < KEPT; ++i) nearest[i] = none;
    for (int donor = lane; donor < n_donors; donor += lanes) {
      Neighbor next = {distances[donor], donor};
      if (!(next < nearest[KEPT - 1] && last < next) || isnan(donors[donor])) continue;
#pragma unroll
      for (int i = 0; i < KEPT; ++i) {
        const Neighbor held = nearest[i];
        if (next < held) {
          nearest[i] = next;
          next = held;
        }
      }
    }
    for (int taken = 0; taken < KEPT && taken < left; ++taken) {
      last = nearest[0];
      for (int flip = lanes / 2; flip; flip /= 2) {
        const Neighbor other = {__shfl_xor_sync(FULL_MASK, last.distance, flip),
                                __shfl_xor_sync(FULL_MASK, last.donor, flip)};
        if (other < last) last = other;
      }
      if (last.donor < 0) continue;
      if (last.donor == nearest[0].donor) {
#pragma unroll
        for (int i = 1; i < KEPT; ++i) nearest[i - 1] = nearest[i];
        nearest[KEPT - 1] = none;
      }
      has_twin |= last.distance == 0;
      const double weight = !search.by_distance ? 1.0
                            : has_twin          ? (double)(last.distance == 0)
                                                : 1 / sqrt((double)last.distance);
      sum += weight * donors[last.donor];
      total += weight;
    }
  }
  if (is_real && !lane) queries[cell] = total ? sum / total : means[column];
}
