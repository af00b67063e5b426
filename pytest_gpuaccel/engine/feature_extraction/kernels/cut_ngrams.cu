// Finds each n-gram's bytes, in scikit-learn's order: by sequence, then by size, then by place.
// A thread takes one n-gram. Blocks do not cooperate.
//   units         in   those of a sequence follow each other in the bytes
//   offsets       in   [n_sequences + 1], where each one's n-grams begin, from count_ngrams
//   owners        in   [n_ngrams], the sequence of each
//   starts, ends  out  [n_ngrams], in the bytes of `units`
#include "device/prelude.cuh"
#include "engine/primitives/kernels/strings.cuh"
#include "sequences.cuh"

extern "C" __global__ void cut_ngrams(
    Strings units, Sequences sequences, const int64* offsets, const int64* owners, int64 n_ngrams,
    int64* starts, int64* ends) {
  if (GLOBAL_THREAD >= n_ngrams) return;
  const int64 owner = owners[GLOBAL_THREAD], first = sequences.firsts[owner];
  const int64 length = sequences.ends[owner] - first;
  int64 place = GLOBAL_THREAD - offsets[owner], n = min(sequences.min_n, length);
  for (; n < length && place > length - n; ++n) place -= length - n + 1;
  starts[GLOBAL_THREAD] = units.starts[first + place];
  ends[GLOBAL_THREAD] = units.ends[first + place + n - 1];
}
