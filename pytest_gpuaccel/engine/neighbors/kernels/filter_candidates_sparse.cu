// The filter step of a search where the queries or the points are sparse, or the distances are
// precomputed: sets a query's bit for each point within its radius. Unlike filter_candidates, it
// uses exact distances.
//
// A thread takes one byte of the mask: one query, and eight positions of the scan.
//
//   pairs  in   the queries and the points
//   scan   in   the points to visit
//   radii  in   [n_queries][radius_stride] reduced, in the first column; null for no limit
//   mask   out  [n_queries][row_bytes] a bit for each position
#include "device/prelude.cuh"
#include "pairs.cuh"
#include "scan_range.cuh"

extern "C" __global__ void filter_candidates_sparse(
    Pairs pairs, ScanRange scan, const double* __restrict__ radii, int64 radius_stride,
    int64 row_bytes, unsigned char* mask) {
  const int64 query = GLOBAL_THREAD / row_bytes, first = GLOBAL_THREAD % row_bytes * 8;
  if (query >= pairs.n_queries) return;
  unsigned bits = 0;
  for (int j = 0; j < 8 && first + j < scan.size; ++j) {
    const int64 point = scan.point_at(first + j, pairs.n_points);
    bits |= (!radii || pairs.reduced_distance(query, point) <= radii[query * radius_stride]) << j;
  }
  mask[GLOBAL_THREAD] = bits;
}
