// distances[query][point], for every pair. A thread takes one; blocks do not cooperate.
#include "metrics.cuh"

extern "C" __global__ void measure_pairs(PAIRS_PARAMETERS, double* distances) {
  const Pairs pairs = PAIRS;
  if (THREAD >= query_count * point_count) return;
  distances[THREAD] = full_distance(pairs.reduced_distance(THREAD / point_count, THREAD % point_count), power);
}
