// A k-d tree's nodes halve the points as scikit-learn's do: the left child gets the smaller half.
#pragma once
#include "device/prelude.cuh"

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
