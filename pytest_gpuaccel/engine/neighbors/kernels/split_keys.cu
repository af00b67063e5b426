// The keys by which one sort splits every node of a k-d tree's level: the node's number, and then
// the point's value in the node's widest column, less as many last bits as the number has.
// Points that only those bits tell apart may go to either child, whose boxes then overlap a little.
//
// A thread takes one point. Blocks do not cooperate.
//
//   points       in   [n_points][width], node after node
//   lows, highs  in   [2^level][width] the boxes of the level's nodes
//   keys         out  [n_points]
#include "device/prelude.cuh"
#include "halving.cuh"

extern "C" __global__ void split_keys(
    const double* __restrict__ points, int64 n_points, int64 width, int64 level,
    const double* __restrict__ lows, const double* __restrict__ highs, Key* keys) {
  const int64 position = GLOBAL_THREAD;
  if (position >= n_points) return;
  NodeOfPosition node{position, n_points};
  for (int i = 0; i < level; ++i) node.descend();
  const int64 widest = widest_column(lows + node.index * width, highs + node.index * width, width);
  const Key ordered = ordered_bits(points[position * width + widest]);
  keys[position] = level ? (Key)node.index << (64 - level) | ordered >> level : ordered;
}
