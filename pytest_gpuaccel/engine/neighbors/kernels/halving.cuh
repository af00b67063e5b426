// A k-d tree's nodes halve the points as scikit-learn's do: the left child gets the smaller half.
#pragma once
#include "device/prelude.cuh"

typedef unsigned long long Key;

// Bits that order as the numbers do.
DEVICE Key ordered_bits(double value) {
  const Key bits = __double_as_longlong(value), sign = 1ULL << 63;
  return bits & sign ? ~bits : bits | sign;
}

// The first in which a box is widest.
DEVICE int64 widest_column(const double* lows, const double* highs, int64 width) {
  int64 widest = 0;
  double largest = 0;
  for (int64 column = 0; column < width; ++column) {
    const double spread = highs[column] - lows[column];
    if (spread > largest) largest = spread, widest = column;
  }
  return widest;
}

// Finds, level by level, the node that holds the point at one position of the tree's order.
struct NodeOfPosition {
  int64 position, size;
  // `index` counts from the first node of the level.
  int64 start = 0, index = 0;

  DEVICE void descend() {
    const int64 half = size / 2;
    const bool is_right = position >= start + half;
    index = 2 * index + is_right;
    start += is_right ? half : 0;
    size = is_right ? size - half : half;
  }
};
