// The assignment step of Lloyd's iteration, for the rows whose nearest centre float16 can tell.
// The others are listed for nearest_centers. With the rows' sizes s from half_rows.cuh, a score
//
//   x . c - |c|^2 / 2    is within    error = relative * s_x s_c + 2 sum_error |c|^2 / 2
//
// of what the tensor cores give. A row's label is certain if the least that its best score can be
// is over the most that any other can be.
//
// A warp takes 32 rows, and the centres 64 at a time. Blocks do not cooperate.
//
//   rows, centers  in      with the same origin and scale
//   labels         in/out  [n_rows]
//   changed        out     [1] set to 1 if any label changes
//   uncertain      in/out  [1 + n_rows] their number, which is zero at first, and then the rows
#include "device/prelude.cuh"
#include "engine/primitives/kernels/half_rows.cuh"

// The two greatest upper bounds on a row's scores.
struct TwoBest {
  float first, second;

  // Returns whether the score is the greatest so far.
  DEVICE bool add(float score) {
    const bool is_first = score > first;
    second = fmaxf(second, fminf(first, score));  // so NaN makes the row uncertain
    first = fmaxf(first, score);
    return is_first;
  }
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2) nearest_centers_half(
    HalfRows rows, int64 n_rows, HalfRows centers, int64 n_clusters, int* labels, double* changed,
    int* uncertain) {
  const int64 first_row = GLOBAL_THREAD - LANE;
  const float sum_error = rows.sum_error(), relative = 2 * RELATIVE_ROUNDING + sum_error;
  float row_errors[OWN_A];
  TwoBest best[OWN_A];
  int own_labels[OWN_A] = {};
#pragma unroll
  for (int i = 0; i < OWN_A; ++i) {
    row_errors[i] = relative * rows.sizes[first_row + own_a_row(i)];
    best[i] = {-(float)INF, -(float)INF};
  }
  for (int first = 0; first < n_clusters; first += QUAD * OWN_B) {
    const int own_first = first + QUAD_LANE * OWN_B;
    const OwnValues<float> squares = own_values(centers.half_squares, own_first),
                           sizes = own_values(centers.sizes, own_first);
    float scores[OWN_A][OWN_B];
#pragma unroll
    for (int j = 0; j < OWN_B; ++j) {
      const float bias = (2 * sum_error - 1) * squares.of[j];
#pragma unroll
      for (int i = 0; i < OWN_A; ++i) scores[i][j] = fmaf(row_errors[i], sizes.of[j], bias);
    }
    add_products(rows, first_row, centers, first, OWN_B, scores);
#pragma unroll
    for (int i = 0; i < OWN_A; ++i) {
      int in_tile = -1;
#pragma unroll
      for (int j = 0; j < OWN_B; ++j) {
        if (best[i].add(scores[i][j])) in_tile = j;
      }
      if (in_tile >= 0) own_labels[i] = own_first + in_tile;
    }
  }
  // Each of the four threads that share four rows ends with one of them.
  int label = -1;
#pragma unroll
  for (int i = 0; i < OWN_A; ++i) {
#pragma unroll
    for (int flip = 1; flip < QUAD; flip *= 2) {
      const float first = __shfl_xor_sync(FULL_MASK, best[i].first, flip);
      const float second = __shfl_xor_sync(FULL_MASK, best[i].second, flip);
      const int other = __shfl_xor_sync(FULL_MASK, own_labels[i], flip);
      if (best[i].add(first)) own_labels[i] = other;
      best[i].second = fmaxf(best[i].second, second);
    }
    const float error = row_errors[i] * centers.sizes[own_labels[i]] +
                        2 * sum_error * centers.half_squares[own_labels[i]];
    if (i == QUAD_LANE && best[i].first - 2 * error > best[i].second) label = own_labels[i];
  }
  const int64 row = first_row + own_a_row(QUAD_LANE);
  if (row >= n_rows) return;
  if (label < 0) {
    uncertain[1 + atomicAdd(uncertain, 1)] = row;
  } else if (labels[row] != label) {
    labels[row] = label;
    *changed = 1;
  }
}
