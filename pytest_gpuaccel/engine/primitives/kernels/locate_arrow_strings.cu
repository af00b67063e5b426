// Finds where each string of an Arrow column lies, in one array that holds all of its buffers.
// A thread takes one row. Blocks do not cooperate. No result points outside `data`.
//   data          in   [size]
//   chunks        in   [n_chunks], none of them empty
//   entry_bytes   in   4 or 8 where a chunk's entries are offsets, and 16 where they are views
//   buffers       in   [n_buffers], the place in `data` of the byte 0 of each buffer of characters
//   starts, ends  out  [n_rows], as in strings.cuh
#include "device/prelude.cuh"
#include "strings.cuh"

constexpr int VIEW_BYTES = 16, MAX_INLINE_BYTES = 12;

struct Chunk {
  int64 first_row;
  // The place in `data` of its first row's entry, and in bits of its validity, or else -1.
  int64 entries, validity;
  int64 first_buffer;
};

// By bytes, since the buffers are not aligned.
DEVICE int64 read_number(const uint8* bytes, int size) {
  uint64 number = 0;
  for (int k = 0; k < size; ++k) number |= (uint64)bytes[k] << 8 * k;
  return number & ~0ull >> 2;  // so that no sum overflows
}

extern "C" __global__ void locate_arrow_strings(
    const uint8* __restrict__ data, int64 size, const Chunk* __restrict__ chunks, int64 n_chunks,
    int64 entry_bytes, const int64* __restrict__ buffers, int64 n_buffers, int64 n_rows,
    int64* starts, int64* ends) {
  if (GLOBAL_THREAD >= n_rows) return;
  int64 low = 0;
  for (int64 high = n_chunks - 1; low < high;) {
    const int64 middle = high - (high - low) / 2;
    if (chunks[middle].first_row <= GLOBAL_THREAD)
      low = middle;
    else
      high = middle - 1;
  }
  const Chunk chunk = chunks[low];
  const int64 row = GLOBAL_THREAD - chunk.first_row, entry = chunk.entries + row * entry_bytes;
  const int64 bit = chunk.validity + row;
  if (chunk.validity >= 0 && !(data[bit / 8] >> bit % 8 & 1)) {
    starts[GLOBAL_THREAD] = 0, ends[GLOBAL_THREAD] = -1;
    return;
  }
  int64 start, length;
  if (entry_bytes == VIEW_BYTES) {
    length = read_number(data + entry, 4);
    start = entry + 4;
    if (length > MAX_INLINE_BYTES) {
      const int64 buffer = chunk.first_buffer + read_number(data + entry + 8, 4);
      start = (buffer < n_buffers ? buffers[buffer] : size) + read_number(data + entry + 12, 4);
    }
  } else {
    const int64 offset = read_number(data + entry, entry_bytes);
    length = read_number(data + entry + entry_bytes, entry_bytes) - offset;
    start = buffers[chunk.first_buffer] + offset;
  }
  start = min(max(start, 0ll), size);
  starts[GLOBAL_THREAD] = start;
  ends[GLOBAL_THREAD] = min(start + max(length, 0ll), size);
}
