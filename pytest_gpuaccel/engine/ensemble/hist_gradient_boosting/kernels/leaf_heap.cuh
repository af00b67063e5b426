// The heap of leaves that can be split, and the splitting of the best. One thread does all of this.
// The heap moves its entries as Python's heapq does, so that equal gains leave in the same order.
#pragma once
#include "device/prelude.cuh"
#include "records.cuh"

struct alignas(16) HeapEntry {
  double gain;
  int64 node;
};

DEVICE void sift_up(HeapEntry* heap, int position, HeapEntry entry) {
  for (; position && entry.gain > heap[(position - 1) / 2].gain; position = (position - 1) / 2)
    heap[position] = heap[(position - 1) / 2];
  heap[position] = entry;
}

DEVICE int pop_best(HeapEntry* heap, int& size) {
  const int best = heap[0].node;
  const HeapEntry last = heap[--size];
  int position = 0;
  for (int child = 1; child < size; position = child, child = 2 * child + 1) {
    if (child + 1 < size && !(heap[child].gain > heap[child + 1].gain)) ++child;
    heap[position] = heap[child];
  }
  sift_up(heap, position, last);
  return best;
}

// Splits a node. Returns whether either child is to be searched.
DEVICE bool add_children(TreeState& tree, Node* nodes, int index, const FeatureInfo* feature_info) {
  const Node parent = nodes[index];
  const SplitInfo& split = parent.split;
  const int monotonic_cst = feature_info[split.feature].monotonic_cst, left = tree.size;
  const int smaller = 2 * split.n_left_rows >= parent.n_rows;
  const double middle = (split.values[0] + split.values[1]) / 2;
  nodes[index].left = left;
  tree.size += 2;
  const bool may_grow =
      (tree.size + 1) / 2 < tree.max_leaf_nodes && parent.depth + 1 < tree.max_depth;
  bool any_searched = false;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    Node child = {};
    const int value_order = side ? monotonic_cst : -monotonic_cst;
    child.value = split.values[side];
    child.lower = value_order > 0 ? middle : parent.lower;
    child.upper = value_order < 0 ? middle : parent.upper;
    child.start = parent.start + side * split.n_left_rows;
    child.n_rows = side ? parent.n_rows - split.n_left_rows : split.n_left_rows;
    child.depth = parent.depth + 1;
    child.parent = index;
    child.is_searched = may_grow && child.n_rows / 2 >= tree.min_samples_leaf;
    child.is_built_from_rows = side == smaller || parent.slot < FIRST_KEPT_SLOT;
    const bool gets_slot =
        child.is_built_from_rows && child.is_searched && tree.n_used_slots < tree.n_slots;
    child.slot = gets_slot                  ? tree.n_used_slots++
                 : child.is_built_from_rows ? FIRST_TEMPORARY_SLOT + side
                                            : parent.slot;
    child.split.gain = -1;
    nodes[left + side] = child;
    any_searched |= child.is_searched;
  }
  return any_searched;
}

// Splits the best leaves until there are new nodes to search, or the tree is complete.
DEVICE void split_best(
    TreeState& tree, Node* nodes, HeapEntry* heap, const FeatureInfo* feature_info) {
  tree.is_growing = false;
  while (!tree.is_growing && tree.heap_size && (tree.size + 1) / 2 < tree.max_leaf_nodes)
    tree.is_growing = add_children(tree, nodes, pop_best(heap, tree.heap_size), feature_info);
  tree.n_steps += tree.is_growing;
  tree.n_partitioned[0] = tree.n_partitioned[1] = 0;
}
