// Marks the tokens: the longest runs of characters of a set, of at least `min_length`, 1 or 2.
// A thread takes one byte. Blocks do not cooperate.
//   begins  in/out  [text.size], set at each token's first byte
//   ends    in/out  [text.size], set after its last
#include "device/prelude.cuh"
#include "text.cuh"

extern "C" __global__ void mark_tokens(
    Text text, CharacterSet members, int64 min_length, bool* begins, bool* ends) {
  const int64 i = GLOBAL_THREAD;
  if (!members.has(text, i)) return;
  const int64 next = text.next(i);
  const bool is_first = !members.has(text, text.previous(i)), is_last = !members.has(text, next);
  if (is_first && is_last && min_length > 1) return;
  if (is_first) begins[i] = true;
  if (is_last && next < text.size) ends[next] = true;
}
