// distances[query][point], for every pair. A thread takes one; blocks do not cooperate.
#include "device/prelude.cuh"
#include "metrics.cuh"

extern "C" __global__ void measure_pairs(PAIRS_PARAMETERS, double* distances) {
  const Pairs pairs = PAIRS;
  if (GLOBAL_THREAD >= query_count * point_count) return;
  distances[GLOBAL_THREAD] = full_distance(
      pairs.reduced_distance(GLOBAL_THREAD / point_count, GLOBAL_THREAD % point_count), power);
}
