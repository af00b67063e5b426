// Counts the n-grams of each sequence of units.
// A thread takes one sequence. Blocks do not cooperate.
//   least   in   1 where a sequence that is too short is one n-gram, and else 0
//   counts  out  [n_sequences]
#include "device/prelude.cuh"
#include "sequences.cuh"

extern "C" __global__ void count_ngrams(
    Sequences sequences, int64 n_sequences, int64 least, int64* counts) {
  if (GLOBAL_THREAD >= n_sequences) return;
  const int64 length = sequences.ends[GLOBAL_THREAD] - sequences.firsts[GLOBAL_THREAD];
  const int64 most = length - sequences.min_n + 1;
  const int64 n_sizes = max(min(sequences.max_n, length) - sequences.min_n + 1, 0ll);
  // Each size has one n-gram fewer than the size before.
  counts[GLOBAL_THREAD] = max(n_sizes * most - n_sizes * (n_sizes - 1) / 2, least);
}
