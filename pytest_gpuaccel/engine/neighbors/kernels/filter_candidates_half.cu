// The filter step of a Euclidean search on the tensor cores. With the floors f of half_rows.cuh, a
// point y can be within the squared radius r of a query x only if
//
//   x' . y' - f_y + ((1 + RADIUS_SLACK) r / 2 - f_x) >= 0
//
// So each sum starts from the last two terms, and its sign is the bit.
// VARIANT 1 leaves out the points of each query's own component.
//
// A block takes 256 queries and 1,024 positions of the scan, and a warp 32 of the queries.
//
//   queries, points   in      with the same origin and scale; the points in the scan's order
//   scan              in      the points to visit; it starts at a multiple of four
//   radii             in      [n_queries][radius_stride] with r / radius_scale in the first column
//   query_components  in      [n_queries], for VARIANT 1
//   point_components  in      [points.n_padded] in the scan's order, for VARIANT 1
//   mask              out     [n_queries][scan.size / 64, rounded up to 4] a bit for each position
//   n_candidates      in/out  [1] gains the number of bits that are set
#include "device/prelude.cuh"
#include "engine/primitives/kernels/half_rows.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "scan_range.cuh"

typedef unsigned long long Word;
constexpr int WORD_BITS = 64, TILE_POINTS = QUAD * WORD_BITS, BLOCK_POINTS = 4 * TILE_POINTS;

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2) filter_candidates_half(
    HalfRows queries, int64 n_queries, HalfRows points, ScanRange scan,
    const double* __restrict__ radii, int64 radius_stride, double radius_scale,
    const int* __restrict__ query_components, const int* __restrict__ point_components, Word* mask,
    Word* n_candidates) {
  const int n_query_tiles = (n_queries + BLOCK_THREADS - 1) / BLOCK_THREADS;
  const int first_query = blockIdx.x % n_query_tiles * BLOCK_THREADS + WARP_ID * WARP_SIZE;
  if (first_query >= n_queries) return;
  const int size = scan.size, n_words = (size + TILE_POINTS - 1) / TILE_POINTS * QUAD;
  const int begin = blockIdx.x / n_query_tiles * BLOCK_POINTS;
  const float widening = (1 + RADIUS_SLACK + 2 * queries.sum_error()) / 2;
  float limits[OWN_A];
  int components[OWN_A];
#pragma unroll
  for (int i = 0; i < OWN_A; ++i) {
    const int64 query = min((int64)first_query + own_a_row(i), n_queries - 1);
    const float radius = radii[query * radius_stride] * radius_scale;
    limits[i] = radius * widening - queries.floors[query];
    components[i] = VARIANT ? query_components[query] : 0;
  }
  int count = 0;
  for (int tile = begin; tile < min(begin + BLOCK_POINTS, size); tile += TILE_POINTS) {
    // A bit is set for a point that is ruled out. Later bits push earlier ones up.
    Word ruled_out[OWN_A] = {};
#pragma unroll 1
    for (int offset = WORD_BITS - OWN_B; offset >= 0; offset -= OWN_B) {
      const int64 first = scan.start + tile + offset, own_first = first + QUAD_LANE * WORD_BITS;
      const OwnValues<float> floors = own_values(points.floors, own_first);
      float sums[OWN_A][OWN_B];
#pragma unroll
      for (int i = 0; i < OWN_A; ++i) {
#pragma unroll
        for (int j = 0; j < OWN_B; ++j) sums[i][j] = limits[i] - floors.of[j];
      }
      add_products(queries, first_query, points, first, WORD_BITS, sums);
      const OwnValues<int> theirs =
          VARIANT ? own_values(point_components, own_first) : OwnValues<int>{};
#pragma unroll
      for (int i = 0; i < OWN_A; ++i) {
        unsigned signs = 0;
#pragma unroll
        for (int j = OWN_B; j--;) {
          const float sum = VARIANT && theirs.of[j] == components[i] ? -1 : sums[i][j];
          signs = __funnelshift_l(__float_as_uint(sum), signs, 1);
        }
        ruled_out[i] = ruled_out[i] << OWN_B | signs;
      }
    }
    const int n_left = size - tile - QUAD_LANE * WORD_BITS;
    const Word in_range = n_left >= WORD_BITS ? ~0ull : (1ull << max(n_left, 0)) - 1;
#pragma unroll
    for (int i = 0; i < OWN_A; ++i) {
      const int64 query = first_query + own_a_row(i);
      if (query >= n_queries) continue;
      const Word bits = ~ruled_out[i] & in_range;
      mask[query * n_words + tile / WORD_BITS + QUAD_LANE] = bits;
      count += __popc(bits) + __popc(bits >> 32);
    }
  }
  count = warp_sum(count);
  if (LANE == 0 && count) atomicAdd(n_candidates, (Word)count);
}
