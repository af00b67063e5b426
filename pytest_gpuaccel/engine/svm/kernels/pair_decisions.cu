// The decision function of each pair of classes, which is positive for the first of them:
//
//   intercept + sum over both classes' support vectors of coefficient * K(row, vector)
//
// A warp takes one decision. Blocks do not cooperate.
//
//   kernel_values  in   [n_rows][n_vectors]
//   class_offsets  in   [n_classes + 1], where each class's support vectors begin
//   coefficients   in   [n_classes - 1][n_vectors], each vector's against every other class
//   intercepts     in   [n_pairs]
//   decisions      out  [n_rows][n_pairs], in the order of pairs.cuh
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

extern "C" __global__ void pair_decisions(
    const double* __restrict__ kernel_values, int64 n_rows, int64 n_vectors,
    const int64* __restrict__ class_offsets, int64 n_classes,
    const double* __restrict__ coefficients, const double* __restrict__ intercepts,
    double* decisions) {
  const int64 n_pairs = n_classes * (n_classes - 1) / 2, entry = GLOBAL_THREAD / WARP_SIZE;
  if (entry >= n_rows * n_pairs) return;
  int64 first = 0, second = entry % n_pairs + 1;
  while (second >= n_classes) {
    second -= n_classes - 2 - first;
    ++first;
  }
  const double* row_values = kernel_values + entry / n_pairs * n_vectors;
  double sum = 0;
  for (int side = 0; side < 2; ++side) {
    const int64 label = side ? second : first, end = class_offsets[label + 1];
    const double* pair_coefficients = coefficients + (side ? first : second - 1) * n_vectors;
#pragma unroll 4
    for (int64 vector = class_offsets[label] + LANE; vector < end; vector += WARP_SIZE) {
      sum += pair_coefficients[vector] * row_values[vector];
    }
  }
  sum = warp_sum(sum);
  if (LANE == 0) decisions[entry] = sum + intercepts[entry % n_pairs];
}
