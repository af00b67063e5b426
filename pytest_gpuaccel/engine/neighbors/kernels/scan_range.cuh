// The order in which a search visits the points.
#pragma once
#include "device/prelude.cuh"

// Positions `start` to `start + size` of a scan that steps `stride` points at a time, modulo their
// number. A large stride makes sorted data act as if shuffled, and 1 is the points' own order.
struct ScanRange {
  int64 stride, start, size;

  // The point at an offset from the start of the range.
  DEVICE int64 point_at(int64 offset, int64 n_points) const {
    return (start + offset) * stride % n_points;
  }
};
