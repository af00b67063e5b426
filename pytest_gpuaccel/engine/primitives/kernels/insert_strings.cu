// Inserts strings into a hash table with linear probing, where equal ones share a slot.
// The hash only says where to start: a string takes a slot only if all of its bytes are equal.
// Which slot that is can differ between runs, but the number that ends up in it cannot.
// A thread takes one string. Blocks meet only in the table's atomics.
//   hash_mask  in      the bits of the hash that are used
//   table      in/out  [capacity], a power of two above n_strings. All bits are set in an empty
//                      slot, and any other ends up with the least number of its strings
//   slots      out     [n_strings]
#include "device/prelude.cuh"
#include "strings.cuh"

constexpr uint64 EMPTY = ~0ull;

// FNV-1a, with its high bits folded into the low ones that choose the slot.
DEVICE uint64 hash_of(const uint8* bytes, int64 length) {
  uint64 hash = 0xcbf29ce484222325ull;
  for (int64 k = 0; k < length; ++k) hash = (hash ^ bytes[k]) * 0x100000001b3ull;
  hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ull;
  return hash ^ hash >> 32;
}

extern "C" __global__ void insert_strings(
    Strings strings, int64 n_strings, int64 hash_mask, uint64* table, int64 capacity,
    int64* slots) {
  const int64 own = GLOBAL_THREAD;
  if (own >= n_strings) return;
  int64 slot = hash_of(strings.bytes(own), strings.length(own)) & hash_mask & (capacity - 1);
  for (;; slot = (slot + 1) & (capacity - 1)) {
    // Reading first spares the atomics where a few strings fill many rows.
    uint64 other = *(volatile uint64*)(table + slot);
    if (other == EMPTY) other = atomicCAS(table + slot, EMPTY, (uint64)own);
    if (other == EMPTY) break;
    if (strings.length(own) == strings.length(other) && strings.compare(own, other) == 0) {
      if ((uint64)own < other) atomicMin(table + slot, (uint64)own);
      break;
    }
  }
  slots[own] = slot;
}
