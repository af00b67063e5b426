// One query's neighbours as a max-heap, for use by one thread. The farthest is at the root. Of two
// at the same distance, the one with the higher index counts as the farther.
#pragma once
#include "device/prelude.cuh"

struct NeighborsHeap {
  double* distances;
  int64* indices;

  // Tells whether the neighbour at `node` is farther than the given one.
  DEVICE bool is_farther(int64 node, double distance, int64 index) const {
    return distances[node] > distance || (distances[node] == distance && indices[node] > index);
  }

  DEVICE void set(int64 node, double distance, int64 index) const {
    distances[node] = distance;
    indices[node] = index;
  }

  // Replaces the neighbour at `node`, and moves the new one down as far as it belongs.
  DEVICE void sift_down(int64 node, int64 size, double distance, int64 index) const {
    for (int64 child; (child = 2 * node + 1) < size; node = child) {
      if (child + 1 < size && is_farther(child + 1, distances[child], indices[child])) ++child;
      if (!is_farther(child, distance, index)) break;
      distances[node] = distances[child];
      indices[node] = indices[child];
    }
    set(node, distance, index);
  }

  // Heapsort, from any order to nearest first.
  DEVICE void sort(int64 size) const {
    for (int64 node = size / 2; node--;) sift_down(node, size, distances[node], indices[node]);
    while (size-- > 1) {
      const double distance = distances[size];
      const int64 index = indices[size];
      distances[size] = distances[0];
      indices[size] = indices[0];
      sift_down(0, size, distance, index);
    }
  }
};
