// Where the pair of two different classes stands among (0, 1), (0, 2), ..., (1, 2), ...
#pragma once
#include "device/prelude.cuh"

DEVICE int64 pair_of(int64 one, int64 other, int64 classes) {
  const int64 first = min(one, other), second = max(one, other);
  return first * (2 * classes - first - 3) / 2 + second - 1;
}
