// The structs that the tree kernels pass to each other. Python allocates arrays of them by size.
#pragma once
#include "device/prelude.cuh"

struct DataShape {
  // `n_classes` is the most that any output has, or 1 for regression.
  int64 n_rows, n_features, n_outputs, n_classes;
};

// A weighted row of one tree's training set. A node owns a contiguous range of these, which keep
// the order that init_root_samples.cu gave them.
struct alignas(16) Sample {
  double weight;
  int row;
  // The class in the first output, carried along to save a scattered read. For regression, the row
  // at which the tree's targets begin, which is zero where all trees have the same.
  int label;
};

constexpr int NO_NODE = -1;

// A node while its tree grows. The root is first, and two children are stored side by side.
struct NodeRecord {
  double impurity, weight, threshold;
  int start, size, depth;
  int n_constant_features;  // how many features its ancestors found to be constant
  int next;                 // the node that depth-first growth visits after its subtree
  int number;               // its node id in scikit-learn, given when it is visited
  int left, feature, missing_go_to_left;
};

// `visited` counts the nodes of the tree. Best-first growth stores more than it visits.
struct TreeSize {
  int stored, visited, depth;
};

// The fields of a node that traversal needs, sized for one load. A leaf's `left` is negative.
struct alignas(16) CompactNode {
  float threshold;
  int feature_and_missing_left;  // 2 * feature + missing_go_to_left
  int left, right;
};

static_assert(sizeof(Sample) == 16 && sizeof(NodeRecord) == 64, "see growth.py");
static_assert(sizeof(CompactNode) == 16, "see traversal.py");
