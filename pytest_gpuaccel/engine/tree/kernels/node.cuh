// A node as scikit-learn lays it out, so that trees cross to and from the host with no conversion.
// VARIANT is 1 from scikit-learn 1.10, whose trees can split on categories. layout.py holds the
// same as a NumPy dtype.
#pragma once
#include "device/prelude.cuh"

constexpr int NO_CHILD = -1, UNDEFINED = -2;
// `split_kind`. Before 1.10 its byte is padding.
constexpr signed char SPLIT_NUMERIC = 0, SPLIT_LEAF = VARIANT ? -1 : 0;

struct Node {
  int64 left_child, right_child, feature;
  double threshold;
#if VARIANT
  unsigned left_cat_bitset[8];
#endif
  double impurity;
  int64 n_node_samples;
  double weighted_n_node_samples;
  unsigned char missing_go_to_left;
  signed char split_kind, padding[6];
};

static_assert(sizeof(Node) == (VARIANT ? 96 : 64), "see layout.py");
