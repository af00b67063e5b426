// The leaves that wait to be split, and the splitting of the best. One thread does all of this.
// The heap moves its entries as Python's heapq does, so that equal gains leave in the same order.
#pragma once
#include "device/prelude.cuh"

struct alignas(16) Waiting {
  double gain;
  int64 node;
};

DEVICE void rise(Waiting* heap, int place, Waiting entry) {
  for (; place && entry.gain > heap[(place - 1) / 2].gain; place = (place - 1) / 2)
    heap[place] = heap[(place - 1) / 2];
  heap[place] = entry;
}

DEVICE int take_best(Waiting* heap, int& size) {
  const int best = heap[0].node;
  const Waiting last = heap[--size];
  int place = 0;
  for (int child = 1; child < size; place = child, child = 2 * child + 1) {
    if (child + 1 < size && !(heap[child].gain > heap[child + 1].gain)) ++child;
    heap[place] = heap[child];
  }
  rise(heap, place, last);
  return best;
}

// Whether either child is to be searched.
DEVICE bool add_children(Tree& tree, Node* nodes, int index, const Column* columns) {
  const Node parent = nodes[index];
  const Split& split = parent.split;
  const int direction = columns[split.feature].direction, left = tree.size;
  const int smaller = 2 * split.left_rows >= parent.rows;
  const double middle = (split.values[0] + split.values[1]) / 2;
  nodes[index].left = left, tree.size += 2;
  const bool has_room = (tree.size + 1) / 2 < tree.max_leaves && parent.depth + 1 < tree.max_depth;
  bool any_searched = false;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    Node child = {};
    const int towards = side ? direction : -direction;
    child.value = split.values[side];
    child.lower = towards > 0 ? middle : parent.lower,
    child.upper = towards < 0 ? middle : parent.upper;
    child.start = parent.start + side * split.left_rows;
    child.rows = side ? parent.rows - split.left_rows : split.left_rows;
    child.depth = parent.depth + 1, child.parent = index;
    child.is_searched = has_room && child.rows / 2 >= tree.min_leaf;
    child.is_summed = side == smaller || parent.slot < FIRST_KEPT;
    const bool gets_slot = child.is_summed && child.is_searched && tree.used_slots < tree.slots;
    child.slot = gets_slot ? tree.used_slots++ : child.is_summed ? FIRST_SPARE + side : parent.slot;
    child.split.gain = -1;
    nodes[left + side] = child;
    any_searched |= child.is_searched;
  }
  return any_searched;
}

// Goes on until there are new nodes to search, or the tree is complete.
DEVICE void split_best(Tree& tree, Node* nodes, Waiting* heap, const Column* columns) {
  tree.is_growing = false;
  while (!tree.is_growing && tree.waiting && (tree.size + 1) / 2 < tree.max_leaves)
    tree.is_growing = add_children(tree, nodes, take_best(heap, tree.waiting), columns);
  tree.steps += tree.is_growing;
  tree.placed[0] = tree.placed[1] = 0;
}
