// The absolute errors on both sides of every boundary in a large node, by a block, in O(n log n).
// This is selection in a wavelet matrix (Claude and Navarro, 2012). A row's position is the rank of
// its target. For each bit of the positions, from the highest, the rows with a 0 are moved in front
// of those with a 1, and each side of each boundary keeps the run that holds its median.
#pragma once
#include "device/prelude.cuh"
#include "criteria.cuh"
#include "medians.cuh"
#include "records.cuh"
#include "scratch.cuh"
#include "thread_group.cuh"

// Exclusive prefix sums over the rows whose current bit is 0.
struct PrefixSums {
  double weight, sum;
  int size;
};

struct MedianSearch {
  int start, end;
  double weight_wanted;  // to fill the side's lower half
  double excess;         // the sum of the lower half so far, less half of the whole side's
};

struct MedianScratch {
  PrefixSums* prefixes;    // one more than the rows
  MedianSearch* searches;  // for each boundary: the side before it, then the side after it
  int *positions, *spare;

  DEVICE MedianScratch(const BlockScratch& block)
      : prefixes((PrefixSums*)(block.words + 2 * block.capacity)),
        searches((MedianSearch*)(prefixes + block.capacity + 1)),
        positions((int*)(searches + 2 * block.capacity)),
        spare(positions + block.capacity) {}

  // Valid once `find_errors` has run.
  DEVICE double score(int boundary, const Sides& sides) const {
    return absolute_score(
        sides, -2 * searches[2 * boundary].excess, -2 * searches[2 * boundary + 1].excess);
  }
};
static_assert(sizeof(PrefixSums) == 24 && sizeof(MedianSearch) == 24, "see growth.py");

DEVICE void sum_prefixes(
    const Problem& problem, const NodeSamples& node, const MedianScratch& scratch, int bit) {
  typedef ThreadGroup<BLOCK_THREADS> Block;
  const double origin = target_origin(problem, node);
  PrefixSums before{}, added;
  for (int first = 0; first <= node.size; first += BLOCK_THREADS) {
    const int i = first + threadIdx.x, position = scratch.positions[min(i, node.size - 1)];
    const bool counts = i < node.size && !(position & bit);
    const Sample sample = node.samples[position];
    const double weight = counts ? sample.weight : 0;
    const PrefixSums own{
        before.weight + Block::scan(weight, added.weight),
        before.sum + Block::scan(weight * (problem.target(sample, 0) - origin), added.sum),
        before.size + Block::scan<int>(counts, added.size)};
    if (i <= node.size) scratch.prefixes[i] = own;
    before = {before.weight + added.weight, before.sum + added.sum, before.size + added.size};
  }
  __syncthreads();
}

DEVICE void narrow(MedianSearch& search, const PrefixSums* prefixes, int all_zeros) {
  const PrefixSums start = prefixes[search.start], end = prefixes[search.end];
  const int zeros = end.size - start.size;
  const double weight = end.weight - start.weight;
  // The sizes keep rounding from leading into an empty run.
  if (zeros == search.end - search.start || (zeros && search.weight_wanted <= weight)) {
    search.start = start.size;
    search.end = end.size;
  } else {
    search = {all_zeros + search.start - start.size, all_zeros + search.end - end.size,
              search.weight_wanted - weight, search.excess + (end.sum - start.sum)};
  }
}

// position_at(i) is the position of the i-th row, in the order in which boundaries pass them.
template <class PositionAt>
DEVICE void find_errors(
    const Problem& problem, const NodeSamples& node, MedianScratch scratch,
    PositionAt position_at) {
  const int sides = 2 * (node.size - 1);
  for (int i = threadIdx.x; i < node.size; i += BLOCK_THREADS)
    scratch.positions[i] = position_at(i);
  __syncthreads();
  sum_prefixes(problem, node, scratch, 0);
  for (int side = threadIdx.x; side < sides; side += BLOCK_THREADS) {
    const int start = side % 2 ? side / 2 + 1 : 0, end = side % 2 ? node.size : side / 2 + 1;
    const PrefixSums from = scratch.prefixes[start], to = scratch.prefixes[end];
    scratch.searches[side] = {start, end, (to.weight - from.weight) / 2, (from.sum - to.sum) / 2};
  }
  __syncthreads();
  for (int bit = 1 << (31 - __clz(node.size - 1)); bit; bit /= 2) {
    sum_prefixes(problem, node, scratch, bit);
    const int zeros = scratch.prefixes[node.size].size;
    for (int i = threadIdx.x; i < node.size; i += BLOCK_THREADS) {
      const int position = scratch.positions[i], zeros_before = scratch.prefixes[i].size;
      scratch.spare[position & bit ? zeros + i - zeros_before : zeros_before] = position;
    }
    for (int side = threadIdx.x; side < sides; side += BLOCK_THREADS)
      narrow(scratch.searches[side], scratch.prefixes, zeros);
    int* moved = scratch.spare;
    scratch.spare = scratch.positions;
    scratch.positions = moved;
    __syncthreads();
  }
  const double origin = target_origin(problem, node);
  for (int side = threadIdx.x; side < sides; side += BLOCK_THREADS) {
    MedianSearch& search = scratch.searches[side];
    search.excess += search.weight_wanted *
                     (problem.target(node.samples[scratch.positions[search.start]], 0) - origin);
  }
  __syncthreads();
}
