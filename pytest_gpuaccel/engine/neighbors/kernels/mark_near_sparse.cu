// As mark_near, where the queries or the points are sparse, or are themselves distances.
// Its marks are exact.
// A thread takes one query and eight turns; blocks do not cooperate.
#include "device/prelude.cuh"
#include "metrics.cuh"

extern "C" __global__ void mark_near_sparse(
    PAIRS_PARAMETERS, int64 stride, int64 first_turn, int64 turns,
    const double* __restrict__ reaches, int64 reach_stride, int64 row_bytes, unsigned char* marks) {
  const Pairs pairs = PAIRS;
  const int64 query = GLOBAL_THREAD / row_bytes, first = GLOBAL_THREAD % row_bytes * 8;
  if (query >= query_count) return;
  unsigned bits = 0;
  for (int j = 0; j < 8 && first + j < turns; ++j) {
    const int64 point = point_at(first_turn + first + j, stride, point_count);
    bits |= (!reaches || pairs.reduced_distance(query, point) <= reaches[query * reach_stride])
            << j;
  }
  marks[GLOBAL_THREAD] = bits;
}
