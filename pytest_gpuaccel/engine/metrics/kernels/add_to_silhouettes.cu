// Adds a run of points, which are in the order of their clusters, to each sample's silhouette:
//
//   s = (b - a) / max(a, b)
//
// where a is the mean distance to the rest of its own cluster, and b the least mean distance to
// another. A thread takes a sample, and adds its distances in order. Launches must take the runs in
// order too.
//
//   distances    in      [n_points][n_samples] from each point of the run to each sample
//   first_point  in      the run's place among all the points
//   sizes        in      [n_points] the cluster's size at its last point, and 0 at the others
//   places       in      [n_samples] each sample's own place among all the points
//   skips_self   in      whether a sample's distance to itself counts as 0
//   state        in/out  [n_samples][3] the sum over the current cluster so far, a and b;
//                        a is NaN for a sample that is alone in its cluster
#include "device/prelude.cuh"

extern "C" __global__ void add_to_silhouettes(
    const real* __restrict__ distances, int64 n_points, int64 n_samples, int64 first_point,
    const int64* __restrict__ sizes, const int64* __restrict__ places, int64 skips_self,
    double* state) {
  // So many loads are under way at once, since there are few threads.
  constexpr int BATCH = 16;
  const int64 sample = GLOBAL_THREAD;
  if (sample >= n_samples) return;
  double* own = state + 3 * sample;
  double sum = first_point ? own[0] : 0, a = first_point ? own[1] : 0;
  double b = first_point ? own[2] : INF;
  const int64 place = places[sample] - first_point;
  for (int64 first = 0; first < n_points; first += BATCH) {
    real values[BATCH];
    int64 closed[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      const int64 point = min(first + i, n_points - 1);
      values[i] = distances[point * n_samples + sample];
      closed[i] = sizes[point];
    }
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      const int64 point = first + i, size = closed[i];
      if (point >= n_points) break;
      if (!(skips_self && point == place)) sum += values[i];
      if (!size) continue;
      if (point - size < place && place <= point)
        a = size > 1 ? sum / (size - 1) : NOT_A_NUMBER;
      else
        b = fmin(b, sum / size);
      sum = 0;
    }
  }
  own[0] = sum;
  own[1] = a;
  own[2] = b;
}
