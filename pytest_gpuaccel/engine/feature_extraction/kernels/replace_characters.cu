// Replaces each character of a set by a string. With `sizes`, it only measures.
// A thread takes one byte, and if a character begins there, all of that. Blocks do not cooperate.
//   replacements  in   one for each of `replaced`
//   sizes         out  [text.size], how many bytes each thread writes; or null
//   offsets       in   [text.size], where it writes them; or null if no character changes its size
//   result        out  the new text
#include "device/prelude.cuh"
#include "text.cuh"

extern "C" __global__ void replace_characters(
    Text text, CharacterSet replaced, Strings replacements, int64* sizes, const int64* offsets,
    uint8* result) {
  const int64 i = GLOBAL_THREAD;
  if (i >= text.size) return;
  const int64 found = replaced.find(text, i);
  const uint8* source = found < 0 ? text.data + i : replacements.bytes(found);
  const int64 size = found >= 0          ? replacements.length(found)
                     : text.continues(i) ? 0
                                         : text.next(i) - i;
  if (sizes)
    sizes[i] = size;
  else
    for (int64 k = 0; k < size; ++k) result[(offsets ? offsets[i] : i) + k] = source[k];
}
