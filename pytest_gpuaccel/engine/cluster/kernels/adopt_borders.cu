// Lowers roots[borders[query]] to the least root among the cores that the query has marked.
// A thread takes one word of marks.
#include "device/prelude.cuh"

extern "C" __global__ void adopt_borders(
    const unsigned* __restrict__ marks, int64 queries, int64 words,
    const int64* __restrict__ borders, const int64* __restrict__ cores, int* roots) {
  if (GLOBAL_THREAD >= queries * words) return;
  for (unsigned bits = marks[GLOBAL_THREAD]; bits; bits &= bits - 1)
    atomicMin(
        roots + borders[GLOBAL_THREAD / words],
        roots[cores[GLOBAL_THREAD % words * 32 + __ffs(bits) - 1]]);
}
