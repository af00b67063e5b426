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

typedef unsigned long long Key;

extern "C" __global__ void split_keys(
    const double* __restrict__ points, int64 n_points, int64 width, int64 level,
    const double* __restrict__ lows, const double* __restrict__ highs, Key* keys) {
  const int64 position = GLOBAL_THREAD;
  if (position >= n_points) return;
  NodeOfPosition node{position, n_points};
  for (int i = 0; i < level; ++i) node.descend();
  int64 widest = 0;
  double largest = 0;
  for (int64 column = 0; column < width; ++column) {
    const double spread = highs[node.index * width + column] - lows[node.index * width + column];
    if (spread > largest) largest = spread, widest = column;
  }
  // These bits order as the numbers do.
  const Key bits = __double_as_longlong(points[position * width + widest]), sign = 1ULL << 63;
  const Key ordered = bits & sign ? ~bits : bits | sign;
  keys[position] = level ? (Key)node.index << (64 - level) | ordered >> level : ordered;
}
