// What the tree kernels pass to each other. growth.py allocates them by their sizes.
#pragma once
#include "device/prelude.cuh"

// A row in one tree's sample. A node owns a run of these, in the order that they were planted.
struct alignas(16) Entry {
  double weight;
  int row;
  int label;  // of the first output, carried along to save a scattered read
};

constexpr int NO_NODE = -1;

// A node while its tree grows. The root is first, and two children are stored side by side.
struct NodeRecord {
  double impurity, weight, threshold;
  int start, size, depth;
  int constants;  // how many features its ancestors found to be constant
  int next;       // the node that depth-first growth visits after its subtree
  int number;     // scikit-learn's, given when it is visited
  int left, feature, missing_left;
};

struct TreeSize {
  int stored, visited, depth;
};

// What a walk needs of a node, in one read. A leaf's `left` is negative.
struct alignas(16) Step {
  float threshold;
  int feature_and_missing_left;  // twice the one, plus the other
  int left, right;
};

static_assert(sizeof(Entry) == 16 && sizeof(NodeRecord) == 64, "see growth.py");
static_assert(sizeof(Step) == 16, "see traversal.py");
