// Reading a batch of documents: valid UTF-8, with the byte END_OF_DOCUMENT after each.
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/strings.cuh"

constexpr uint8 END_OF_DOCUMENT = 0xFF;

struct Text {
  const uint8* data;
  int64 size;

  // Whether a character begins at this place, which may be outside the text.
  DEVICE bool has_character(int64 i) const {
    return i >= 0 && i < size && data[i] != END_OF_DOCUMENT && !continues(i);
  }
  DEVICE bool continues(int64 i) const { return (data[i] & 0xC0) == 0x80; }

  // These three take the place where a character begins.
  DEVICE int64 next(int64 i) const {
    do ++i;
    while (i < size && continues(i));
    return i;
  }
  DEVICE int64 previous(int64 i) const {
    do --i;
    while (i >= 0 && continues(i));
    return i;
  }
  DEVICE int64 code_point(int64 i) const {
    if (data[i] < 0x80) return data[i];
    const int width = min(next(i) - i, 4ll);
    int64 code = data[i] & 0x7F >> width;
    for (int k = 1; k < width; ++k) code = code << 6 | (data[i + k] & 0x3F);
    return code;
  }
};

struct CharacterSet {
  // Ascending.
  const int64* code_points;
  int64 size;

  // The index in the set of the character that begins at a place, or else -1.
  DEVICE int64 find(Text text, int64 i) const {
    if (!text.has_character(i)) return -1;
    const int64 code = text.code_point(i);
    int64 low = 0;
    for (int64 high = size; low < high;) {
      const int64 middle = (low + high) / 2;
      if (code_points[middle] < code)
        low = middle + 1;
      else
        high = middle;
    }
    return low < size && code_points[low] == code ? low : -1;
  }
  DEVICE bool has(Text text, int64 i) const { return find(text, i) >= 0; }
};
