// Gives each term its column and sign by MurmurHash3, in its 32-bit form with the seed 0.
// A thread takes one term. Blocks do not cooperate.
//   columns        out     [n_terms], the magnitude of the signed hash, modulo n_columns
//   is_negative    out     [n_terms], 1 or 0
//   has_surrogate  in/out  [1], set if a term has a lone one, which strict UTF-8 cannot hold
#include "device/prelude.cuh"
#include "engine/primitives/kernels/strings.cuh"

DEVICE unsigned rotate_left(unsigned bits, int by) { return bits << by | bits >> (32 - by); }

DEVICE unsigned murmur_hash(const uint8* bytes, int64 length) {
  unsigned hash = 0;
  for (int64 first = 0; first < length; first += 4) {
    unsigned word = 0;
    for (int k = 0; k < 4 && first + k < length; ++k) word |= (unsigned)bytes[first + k] << 8 * k;
    hash ^= rotate_left(word * 0xcc9e2d51u, 15) * 0x1b873593u;
    if (first + 4 <= length) hash = rotate_left(hash, 13) * 5 + 0xe6546b64u;
  }
  hash ^= (unsigned)length;
  hash = (hash ^ hash >> 16) * 0x85ebca6bu;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35u;
  return hash ^ hash >> 16;
}

extern "C" __global__ void hash_terms(
    Strings terms, int64 n_terms, int64 n_columns, int64* columns, int64* is_negative,
    bool* has_surrogate) {
  if (GLOBAL_THREAD >= n_terms) return;
  const uint8* bytes = terms.bytes(GLOBAL_THREAD);
  const int64 length = terms.length(GLOBAL_THREAD), hash = (int)murmur_hash(bytes, length);
  columns[GLOBAL_THREAD] = (hash < 0 ? -hash : hash) % n_columns;
  is_negative[GLOBAL_THREAD] = hash < 0;
  for (int64 k = 1; k < length; ++k)
    if (bytes[k - 1] == 0xED && bytes[k] >= 0xA0) *has_surrogate = true;
}
