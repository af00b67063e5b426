// roots[point] = the first point of its set, or `points` where it is in none.
// A thread takes one point.
#include "forest.cuh"

extern "C" __global__ void find_roots(int* parents, count points, int* roots) {
  if (THREAD < points) roots[THREAD] = parents[THREAD] == points ? points : root_of(parents, THREAD);
}
