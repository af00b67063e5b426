// The filter step of a search among dense rows: sets a query's bit for each point that may be
// within its radius. This is the bulk of the work, so it is in the input's precision, and exact
// distances decide later. With d a reduced distance in that precision, and r the reduced radius:
//
//   candidate:  not d > r * error.factor + error.offset
//   uncertain:  a candidate, and not d < r / error.factor - error.offset
//
// A block takes a tile of 128 queries and 128 positions of the scan, and a thread 8 x 8 of them.
//
//   pairs      in   dense queries and points; for COSINE and HAVERSINE, vectors of norm 1
//   scan       in   the points to visit
//   radii      in   [n_queries][radius_stride] with r in the first column; null for no limit
//   error      in   the most that rounding can change d
//   mask       out  [n_queries][scan.size / 8, rounded up to a tile] a bit for each position
//   uncertain  out  as `mask`, or null; it needs `radii`
#include "device/prelude.cuh"
#include "engine/primitives/kernels/tiles.cuh"
#include "pairs.cuh"
#include "scan_range.cuh"

struct ErrorBound {
  double factor, offset;
};

// Not inlined, since a tile would hold 512 copies.
__device__ __noinline__ real pow_noinline(real base, real exponent) { return pow(base, exponent); }

TILE_KERNEL filter_candidates(
    Pairs pairs, ScanRange scan, const double* __restrict__ radii, int64 radius_stride,
    ErrorBound error, unsigned char* mask, unsigned char* uncertain) {
  __shared__ int tile_points[TILE];
  const int64 n_columns = pairs.points.width;
  const int n_query_tiles = (pairs.n_queries + TILE - 1) / TILE;
  const int scan_tile = blockIdx.x / n_query_tiles;
  const int first_query = blockIdx.x % n_query_tiles * TILE;
  if (threadIdx.x < TILE) {
    tile_points[threadIdx.x] = scan.point_at((int64)scan_tile * TILE + threadIdx.x, pairs.n_points);
  }
  __syncthreads();
  const AdjacentRows queries(pairs.queries.values, pairs.n_queries, n_columns, first_query);
  const GatheredRows points(pairs.points.values, n_columns, [&](int i) { return tile_points[i]; });
  // For COSINE these are d - 1.
  real sums[THREAD_TILE][THREAD_TILE] = {};
  const real exponent = pairs.power;
  accumulate_tile(queries, points, n_columns, sums, [&](real sum, real x, real y) -> real {
    if (METRIC == COSINE) return sum - x * y;
    const real difference = x - y;
    if (METRIC == EUCLIDEAN) return sum + difference * difference;
    if (METRIC == HAVERSINE) return sum + difference * difference / 4;
    if (METRIC == MANHATTAN) return sum + fabs(difference);
    if (METRIC == CHEBYSHEV) return fmax(sum, fabs(difference));
    return sum + pow_noinline(fabs(difference), exponent);
  });
  const int64 position = (int64)scan_tile * TILE + THREAD_ROW_B;
  const int64 row_bytes = (scan.size + TILE - 1) / TILE * THREADS_ACROSS;
  const unsigned in_range = (1u << max(min(scan.size - position, (int64)THREAD_TILE), 0LL)) - 1;
#pragma unroll
  for (int i = 0; i < THREAD_TILE; ++i) {
    const int64 query = first_query + THREAD_ROW_A + i;
    if (query >= pairs.n_queries) return;
    const real upper =
        radii ? radii[query * radius_stride] * error.factor + error.offset - (METRIC == COSINE)
              : INF;
    unsigned bits = 0;
#pragma unroll
    for (int j = 0; j < THREAD_TILE; ++j) bits |= !(sums[i][j] > upper) << j;
    if (METRIC == COSINE && pairs.diagonal >= 0) {  // as in Pairs::reduced_distance
#pragma unroll
      for (int j = 0; j < THREAD_TILE; ++j) {
        bits |= (tile_points[THREAD_ROW_B + j] == pairs.diagonal + query) << j;
      }
    }
    mask[query * row_bytes + position / THREAD_TILE] = bits & in_range;
    if (!uncertain) continue;
    const real lower =
        radii[query * radius_stride] / error.factor - error.offset - (METRIC == COSINE);
#pragma unroll
    for (int j = 0; j < THREAD_TILE; ++j) bits &= ~((sums[i][j] < lower) << j);
    uncertain[query * row_bytes + position / THREAD_TILE] = bits & in_range;
  }
}
