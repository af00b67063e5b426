// Disjoint sets that many threads join at once. A parent is never later than its child, so each
// set's root is its first point, in whatever order the joins come. A point that is not a core is in
// no set, and has the number of points for a parent.
#pragma once
#include "device/prelude.cuh"

// Points each point on the way to its grandparent, which stays an ancestor whatever others do.
DEVICE int root_of(int* parents, int point) {
  volatile int* fresh = parents;
  for (int parent; (parent = fresh[point]) != point;) {
    const int grandparent = fresh[parent];
    if (grandparent != parent) fresh[point] = grandparent;
    point = grandparent;
  }
  return point;
}

// Gives the root of the joined set.
DEVICE int join(int* parents, int a, int b) {
  for (;;) {
    a = root_of(parents, a), b = root_of(parents, b);
    const int first = min(a, b), later = max(a, b);
    if (a == b || atomicCAS(parents + later, later, first) == later) return first;
  }
}
