// Keeps what a walk needs of each node. A user can edit a tree, so a node that would lead a walk
// out of its tree, out of its row or round in a circle becomes a leaf, and sets *broken. So does
// one that splits on categories. A block takes one tree, and its threads stride over the nodes.
#include "device/prelude.cuh"
#include "node.cuh"
#include "records.cuh"

extern "C" __global__ void pack_steps(
    const Node* __restrict__ nodes, const int64* __restrict__ tree_starts, int64 features,
    Step* steps, int* broken) {
  const int64 start = tree_starts[blockIdx.x], size = tree_starts[blockIdx.x + 1] - start;
  for (int64 number = threadIdx.x; number < size; number += BLOCK_THREADS) {
    const Node& node = nodes[start + number];
    const bool sound = min(node.left, node.right) > number && max(node.left, node.right) < size &&
                       node.feature >= 0 && node.feature < features &&
                       (!VARIANT || node.split_kind == SPLIT_NUMERIC);
    if (!sound && node.left != NO_CHILD) *broken = 1;
    // Rounded down, a threshold divides float32 values as it did.
    steps[start + number] = sound ? Step{__double2float_rd(node.threshold),
                                         2 * (int)node.feature + (node.missing_left != 0),
                                         (int)(start + node.left), (int)(start + node.right)}
                                  : Step{0, 0, -1, -1};
  }
}
