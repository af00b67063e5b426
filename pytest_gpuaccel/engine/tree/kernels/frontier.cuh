// For `max_leaf_nodes`: the nodes that may be split next, in a heap that one thread keeps. It sifts
// as the C++ library under scikit-learn does, so that equal improvements leave in the same order.
#pragma once
#include "device/prelude.cuh"

struct FrontierNode {
  double improvement;
  int left;  // its left child, or NO_NODE if it has no split
};
static_assert(sizeof(FrontierNode) == 16, "see growth.py");

struct Frontier {
  FrontierNode* heap;
  int size;

  DEVICE void sift_up(int hole, FrontierNode node) const {
    for (; hole && heap[(hole - 1) / 2].improvement < node.improvement; hole = (hole - 1) / 2)
      heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = node;
  }

  DEVICE void push(FrontierNode node) { sift_up(size++, node); }

  // The hole sinks to the bottom, and the last node rises from there.
  DEVICE FrontierNode pop() {
    const FrontierNode top = heap[0], last = heap[--size];
    int hole = 0;
    for (int child = 1; child < size; hole = child, child = 2 * child + 1) {
      if (child + 1 < size && !(heap[child + 1].improvement < heap[child].improvement)) ++child;
      heap[hole] = heap[child];
    }
    sift_up(hole, last);
    return top;
  }
};
