// Adds each row's leaf values to its raw predictions, tree by tree in scikit-learn's order.
// A thread takes one row. prediction.py has checked that every path stays in bounds and ends.
//
// X                in      [n_rows][width]: values, with categories encoded; bins if VARIANT is 1
// nodes            in      all trees' nodes
// bitsets          in      [n_bitsets][BINS / 32], or null: sets of categories
// roots            in      [n_iterations][n_outputs]: indices in `nodes`
// baseline         in      [n_outputs] to start from, or null to add to `raw_predictions`
// raw_predictions  in/out  [n_rows][n_outputs]
#include "device/prelude.cuh"
#include "records.cuh"

struct alignas(16) PredictorNode {
  double threshold;          // or, in a leaf, its value
  int feature, left, right;  // `left` is 0 in a leaf
  int missing_go_to_left;
  // Indices in `bitsets` of the categories that go left (-1 for a numerical split), and of those
  // seen in training. The others count as missing.
  int left_bitset, known_bitset;
};

#if VARIANT
typedef unsigned char Value;
#else
typedef real Value;
#endif

DEVICE bool goes_left(
    const PredictorNode& node, double value, const unsigned* bitsets, int64 missing_bin) {
  if (VARIANT ? value == missing_bin : isnan(value)) return node.missing_go_to_left;
  if (node.left_bitset < 0) return value <= node.threshold;
  if (value < 0 || value >= BINS) return node.missing_go_to_left;
  if (has_bit(bitsets + node.left_bitset * (BINS / 32LL), value)) return true;
  return !VARIANT && node.missing_go_to_left &&
         !has_bit(bitsets + node.known_bitset * (BINS / 32LL), value);
}

extern "C" __global__ void sum_trees(
    const Value* __restrict__ X, int64 n_rows, int64 width, const PredictorNode* __restrict__ nodes,
    const unsigned* __restrict__ bitsets, const int* __restrict__ roots, int64 n_iterations,
    int64 n_outputs, int64 missing_bin, const double* __restrict__ baseline,
    double* raw_predictions) {
  const int64 row = GLOBAL_THREAD;
  if (row >= n_rows) return;
  const Value* values = X + row * width;
  for (int64 output = 0; output < n_outputs; ++output) {
    double raw_prediction = baseline ? baseline[output] : raw_predictions[row * n_outputs + output];
    for (int64 iteration = 0; iteration < n_iterations; ++iteration) {
      PredictorNode node = nodes[roots[iteration * n_outputs + output]];
      while (node.left)
        node = nodes
            [goes_left(node, values[node.feature], bitsets, missing_bin) ? node.left : node.right];
      raw_prediction += node.threshold;
    }
    raw_predictions[row * n_outputs + output] = raw_prediction;
  }
}
