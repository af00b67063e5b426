// The index of a pair of different classes in libsvm's order: (0, 1), (0, 2), ..., (1, 2), ...
#pragma once
#include "device/prelude.cuh"

DEVICE int64 pair_index(int64 one, int64 other, int64 n_classes) {
  const int64 first = min(one, other), second = max(one, other);
  return first * (2 * n_classes - first - 3) / 2 + second - 1;
}
