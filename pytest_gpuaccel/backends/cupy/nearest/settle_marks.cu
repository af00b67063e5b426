// Measures the pairs that mark_near was in doubt of, and clears the marks of those beyond the reach.
// A thread takes one word of marks; blocks do not cooperate.
#include "metrics.cuh"

extern "C" __global__ void settle_marks(
    PAIRS_PARAMETERS, double reach, count words, const unsigned* __restrict__ doubts, unsigned* marks) {
  const Pairs pairs = PAIRS;
  if (THREAD >= query_count * words) return;
  for (unsigned bits = doubts[THREAD]; bits; bits &= bits - 1) {
    const count point = THREAD % words * 32 + __ffs(bits) - 1;
    if (!(pairs.reduced_distance(THREAD / words, point) <= reach)) marks[THREAD] ^= bits & -bits;
  }
}
