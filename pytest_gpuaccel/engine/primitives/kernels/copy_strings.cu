// Copies strings, none of them null, to new places.
// A thread takes one string. Blocks do not cooperate.
//   starts  in   [n_strings], where each one goes
//   copied  out  the bytes. Those between the strings are left as they are
#include "device/prelude.cuh"
#include "strings.cuh"

extern "C" __global__ void copy_strings(
    Strings strings, int64 n_strings, const int64* starts, uint8* copied) {
  if (GLOBAL_THREAD >= n_strings) return;
  const uint8* source = strings.bytes(GLOBAL_THREAD);
  uint8* target = copied + starts[GLOBAL_THREAD];
  const int64 length = strings.length(GLOBAL_THREAD);
  for (int64 k = 0; k < length; ++k) target[k] = source[k];
}
