// One query's neighbours as a heap, for one thread. The farthest is on top; of two at the same
// distance, the later point is the farther.
#pragma once
#include "device/prelude.cuh"

struct Heap {
  double* distances;
  int64* indices;

  DEVICE bool farther(int64 place, double distance, int64 index) const {
    return distances[place] > distance || (distances[place] == distance && indices[place] > index);
  }

  // Puts a neighbour where the one at `place` was, or as far below as it belongs.
  DEVICE void sink(int64 place, int64 size, double distance, int64 index) const {
    for (int64 child; (child = 2 * place + 1) < size; place = child) {
      if (child + 1 < size && farther(child + 1, distances[child], indices[child])) ++child;
      if (!farther(child, distance, index)) break;
      distances[place] = distances[child], indices[place] = indices[child];
    }
    distances[place] = distance, indices[place] = index;
  }

  // Leaves them nearest first.
  DEVICE void sort(int64 size) const {
    for (int64 place = size / 2; place--;) sink(place, size, distances[place], indices[place]);
    while (size-- > 1) {
      const double distance = distances[size];
      const int64 index = indices[size];
      distances[size] = distances[0], indices[size] = indices[0];
      sink(0, size, distance, index);
    }
  }
};
