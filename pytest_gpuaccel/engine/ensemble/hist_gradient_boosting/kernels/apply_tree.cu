// Walks each binned row down the tree that was just grown. A thread takes one row.
// With `leaves`, it notes where the row ends. Otherwise it adds `rate` times that leaf's value to
// the row's score: the tree's own value, or the leaf's entry in `values`.
#include "device/prelude.cuh"
#include "records.cuh"

extern "C" __global__ void apply_tree(
    const Tree* __restrict__ tree, const Node* __restrict__ nodes,
    const unsigned char* __restrict__ binned, int64 rows, int* leaves,
    const double* __restrict__ values, double rate, double* scores) {
  const int64 row = GLOBAL_THREAD;
  if (row >= rows) return;
  const unsigned char* bins = binned + row * tree->groups * GROUP;
  int at = 0;
  while (nodes[at].left) {
    const Split& split = nodes[at].split;
    at = nodes[at].left + !goes_left(split, bins[split.feature], tree->missing_bin);
  }
  if (leaves)
    leaves[row] = at;
  else
    scores[row] += __dmul_rn(values ? values[at] : nodes[at].value, rate);
}
