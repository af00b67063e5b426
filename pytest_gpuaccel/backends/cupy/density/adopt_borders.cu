// Lowers roots[borders[query]] to the least root among the cores that the query has marked.
// A thread takes one word of marks.
extern "C" __global__ void adopt_borders(
    const unsigned* __restrict__ marks, count queries, count words, const count* __restrict__ borders,
    const count* __restrict__ cores, int* roots) {
  if (THREAD >= queries * words) return;
  for (unsigned bits = marks[THREAD]; bits; bits &= bits - 1)
    atomicMin(roots + borders[THREAD / words], roots[cores[THREAD % words * 32 + __ffs(bits) - 1]]);
}
