// Some trees of one stage, as the tree engine leaves them on the device.
#pragma once
#include "device/prelude.cuh"
#include "engine/tree/kernels/records.cuh"

struct StageTrees {
  // The first tree is fitted to `first_output`, and each other to the next output.
  int64 n_trees, first_output, node_capacity, sample_capacity;
  const NodeRecord* nodes;  // [n_trees][node_capacity]
  const TreeSize* sizes;    // [n_trees]
  const Sample* samples;    // [n_trees][2][sample_capacity]: see `ForestBuffers` in builder.cuh
  const int64* starts;      // [n_trees]: the index of each root in `values`
  double* values;           // by `NodeRecord::number`: scikit-learn's `tree_.value`

  // Best-first growth also stores children that it never visits.
  DEVICE bool is_leaf(int64 tree, const NodeRecord& node) const {
    return node.left == NO_NODE || nodes[tree * node_capacity + node.left].number == NO_NODE;
  }
};
