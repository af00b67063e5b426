// roots[point] = the first point of its set, or `points` where it is in none.
// A thread takes one point.
#include "device/prelude.cuh"
#include "forest.cuh"

extern "C" __global__ void find_roots(int* parents, int64 points, int* roots) {
  if (GLOBAL_THREAD < points)
    roots[GLOBAL_THREAD] =
        parents[GLOBAL_THREAD] == points ? points : root_of(parents, GLOBAL_THREAD);
}
