// Sets bit `turn` of marks[query] wherever the point of that turn may be within the query's reach.
// This is the bulk of a search, so it is in the input's precision; the reach is widened by all that
// rounding can add, and exact distances then decide. For COSINE the rows must have length 1.
// With `doubts`, it also sets there the marks that rounding alone may have made.
// A block takes a tile of 128 queries and 128 turns.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/tiles.cuh"
#include "metrics.cuh"

struct ScatteredRows {
  const real* rows[LOADS_PER_THREAD];

  DEVICE real at(int i, int column) const { return rows[i][column]; }
};

// Not inlined, since a tile would hold 512 copies.
__device__ __noinline__ real raised(real base, real exponent) { return pow(base, exponent); }

TILE_KERNEL mark_near(
    const real* queries, int64 query_count, const real* points, int64 point_count, int64 columns,
    double power, int64 diagonal, int64 stride, int64 first_turn, int64 turns,
    const double* __restrict__ reaches, int64 reach_stride, double widening, double allowance,
    unsigned char* marks, unsigned char* doubts) {
  __shared__ int tile_points[TILE];
  const int query_tiles = (query_count + TILE - 1) / TILE, turn_tile = blockIdx.x / query_tiles;
  const int first_query = blockIdx.x % query_tiles * TILE;
  if (threadIdx.x < TILE)
    tile_points[threadIdx.x] =
        point_at(first_turn + (int64)turn_tile * TILE + threadIdx.x, stride, point_count);
  __syncthreads();
  const AdjacentRows own_queries(queries, query_count, columns, first_query);
  ScatteredRows own_points;
#pragma unroll
  for (int i = 0; i < LOADS_PER_THREAD; ++i)
    own_points.rows[i] = points + tile_points[loaded_row(i)] * columns;
  real sums[THREAD_TILE][THREAD_TILE] = {};
  const real exponent = power;
  accumulate_tile(own_queries, own_points, columns, sums, [&](real sum, real a, real b) -> real {
    if (METRIC == COSINE) return sum - a * b;
    const real gap = a - b;
    if (METRIC == EUCLIDEAN) return sum + gap * gap;
    if (METRIC == MANHATTAN) return sum + fabs(gap);
    return METRIC == CHEBYSHEV ? fmax(sum, fabs(gap)) : sum + raised(fabs(gap), exponent);
  });
  const int64 turn = (int64)turn_tile * TILE + THREAD_ROW_B,
              row_bytes = (turns + TILE - 1) / TILE * THREADS_ACROSS;
  const unsigned real_turns = (1u << max(min(turns - turn, (int64)THREAD_TILE), 0LL)) - 1;
#pragma unroll
  for (int i = 0; i < THREAD_TILE; ++i) {
    const int64 query = first_query + THREAD_ROW_A + i;
    if (query >= query_count) return;
    const real reach =
        reaches ? reaches[query * reach_stride] * widening + allowance - (METRIC == COSINE) : INF;
    unsigned bits = 0;
#pragma unroll
    for (int j = 0; j < THREAD_TILE; ++j) bits |= !(sums[i][j] > reach) << j;
    if (METRIC == COSINE && diagonal >= 0) {  // as `Pairs` has it
#pragma unroll
      for (int j = 0; j < THREAD_TILE; ++j)
        bits |= (tile_points[THREAD_ROW_B + j] == diagonal + query) << j;
    }
    marks[query * row_bytes + turn / THREAD_TILE] = bits & real_turns;
    if (!doubts) continue;
    const real sure = reaches[query * reach_stride] / widening - allowance - (METRIC == COSINE);
#pragma unroll
    for (int j = 0; j < THREAD_TILE; ++j) bits &= ~((sums[i][j] < sure) << j);
    doubts[query * row_bytes + turn / THREAD_TILE] = bits & real_turns;
  }
}
