// Strings of bytes, as strings.py holds them.
#pragma once
#include "device/prelude.cuh"

typedef unsigned char uint8;
typedef unsigned long long uint64;

// String i is data[starts[i]] up to data[ends[i]]. A null ends before it starts.
struct Strings {
  const uint8* data;
  const int64* starts;
  const int64* ends;

  DEVICE const uint8* bytes(int64 i) const { return data + starts[i]; }
  DEVICE int64 length(int64 i) const { return ends[i] - starts[i]; }

  // Below, at or above zero. For UTF-8 it is the order of the code points, as in Python.
  DEVICE int64 compare(int64 i, int64 j) const {
    const uint8 *left = bytes(i), *right = bytes(j);
    const int64 common = min(length(i), length(j));
    for (int64 k = 0; k < common; ++k)
      if (left[k] != right[k]) return left[k] - right[k];
    return length(i) - length(j);
  }
};
