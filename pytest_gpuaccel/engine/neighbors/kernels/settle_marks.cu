// Measures the pairs that mark_near was in doubt of, and clears the marks of those beyond the
// reach. A thread takes one word of marks; blocks do not cooperate.
#include "device/prelude.cuh"
#include "metrics.cuh"

extern "C" __global__ void settle_marks(
    PAIRS_PARAMETERS, double reach, int64 words, const unsigned* __restrict__ doubts,
    unsigned* marks) {
  const Pairs pairs = PAIRS;
  if (GLOBAL_THREAD >= query_count * words) return;
  for (unsigned bits = doubts[GLOBAL_THREAD]; bits; bits &= bits - 1) {
    const int64 point = GLOBAL_THREAD % words * 32 + __ffs(bits) - 1;
    if (!(pairs.reduced_distance(GLOBAL_THREAD / words, point) <= reach))
      marks[GLOBAL_THREAD] ^= bits & -bits;
  }
}
