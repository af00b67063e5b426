// Finds which characters a text has.
// A thread takes one byte. Blocks do not cooperate.
//   is_present  in/out  [n_code_points], set for each of them
#include "device/prelude.cuh"
#include "text.cuh"

extern "C" __global__ void find_characters(Text text, int64 n_code_points, bool* is_present) {
  if (!text.has_character(GLOBAL_THREAD)) return;
  const int64 code = text.code_point(GLOBAL_THREAD);
  if (code < n_code_points && !is_present[code]) is_present[code] = true;
}
