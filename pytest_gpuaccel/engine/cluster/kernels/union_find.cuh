// A lock-free union-find, for many threads at once. A parent's index is never above its child's, so
// each set's root is its first point, in whatever order the unions come. A point that is not a core
// sample is in no set, and has the number of points for a parent.
#pragma once
#include "device/prelude.cuh"

// With path halving, which is safe since a grandparent stays an ancestor whatever others do.
DEVICE int find_root(int* parents, int point) {
  volatile int* uncached = parents;
  for (int parent; (parent = uncached[point]) != point;) {
    const int grandparent = uncached[parent];
    if (grandparent != parent) uncached[point] = grandparent;
    point = grandparent;
  }
  return point;
}

// Returns the root of the union.
DEVICE int union_sets(int* parents, int a, int b) {
  for (;;) {
    a = find_root(parents, a);
    b = find_root(parents, b);
    const int low = min(a, b), high = max(a, b);
    if (a == b || atomicCAS(parents + high, high, low) == high) return low;
  }
}
