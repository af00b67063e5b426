// Gives each of DBSCAN's border samples to the first cluster that has a core sample within eps:
//
//   roots[queries[q]] = min(roots[queries[q]], roots[cores[c]])  for each bit c in mask[q]
//
// A thread takes one word of the mask.
//
//   mask     in      [n_queries][n_words] a bit for each core sample
//   queries  in      [n_queries] the indices of samples that are not cores
//   cores    in      [n_cores] the indices of the core samples
//   roots    in/out  [n_points] from find_roots
#include "device/prelude.cuh"

extern "C" __global__ void assign_border_samples(
    const unsigned* __restrict__ mask, int64 n_queries, int64 n_words,
    const int64* __restrict__ queries, const int64* __restrict__ cores, int* roots) {
  if (GLOBAL_THREAD >= n_queries * n_words) return;
  for (unsigned bits = mask[GLOBAL_THREAD]; bits; bits &= bits - 1) {
    const int64 core = cores[GLOBAL_THREAD % n_words * 32 + __ffs(bits) - 1];
    atomicMin(roots + queries[GLOBAL_THREAD / n_words], roots[core]);
  }
}
