// decisions[row][pair] = the score of the first class of a pair against the second, from the
// kernel's values[row][vector]. Class c has the support vectors from starts[c] to starts[c + 1],
// and each a coefficient against every other class. A warp takes one decision; blocks do not
// cooperate.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

extern "C" __global__ void pair_decisions(
    const double* __restrict__ values, int64 rows, int64 vectors, const int64* __restrict__ starts,
    int64 classes, const double* __restrict__ coefficients, const double* __restrict__ intercepts,
    double* decisions) {
  const int64 pairs = classes * (classes - 1) / 2, entry = GLOBAL_THREAD / WARP_SIZE;
  if (entry >= rows * pairs) return;
  int64 first = 0, second = entry % pairs + 1;
  while (second >= classes) second -= classes - 2 - first++;
  const double* own = values + entry / pairs * vectors;
  double sum = 0;
  for (int side = 0; side < 2; ++side) {
    const int64 group = side ? second : first, end = starts[group + 1];
    const double* against = coefficients + (side ? first : second - 1) * vectors;
#pragma unroll 4
    for (int64 vector = starts[group] + LANE; vector < end; vector += WARP_SIZE)
      sum += against[vector] * own[vector];
  }
  sum = warp_sum(sum);
  if (LANE == 0) decisions[entry] = sum + intercepts[entry % pairs];
}
