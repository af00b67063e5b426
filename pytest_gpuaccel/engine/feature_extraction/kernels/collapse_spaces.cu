// Turns each run of two or more white spaces into one plain space. A single one stays as it is.
// A thread takes one byte. Blocks do not cooperate.
//   result   out  [text.size], the text with a plain space where a run begins
//   is_kept  out  [text.size], false for the other bytes of a run
#include "device/prelude.cuh"
#include "text.cuh"

extern "C" __global__ void collapse_spaces(
    Text text, CharacterSet spaces, uint8* result, bool* is_kept) {
  const int64 i = GLOBAL_THREAD;
  if (i >= text.size) return;
  const int64 first = text.continues(i) ? text.previous(i) : i;
  const bool is_space = spaces.has(text, first);
  const bool follows_space = is_space && spaces.has(text, text.previous(first));
  const bool is_in_run = follows_space || (is_space && spaces.has(text, text.next(first)));
  result[i] = is_in_run ? ' ' : text.data[i];
  is_kept[i] = !is_in_run || (i == first && !follows_space);
}
