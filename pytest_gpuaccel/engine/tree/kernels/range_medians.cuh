// The absolute errors on both sides of every boundary in a large node, by a block, in O(n log n).
// This is selection in a wavelet matrix (Claude and Navarro, 2012). A row's place is the rank of
// its target. For each bit of the places, from the highest, the rows with a 0 are moved in front
// of those with a 1, and each side of each boundary keeps the run that holds its median.
#pragma once
#include "device/prelude.cuh"

// Over the rows before one, of those whose bit is 0.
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
  int *places, *spare;

  DEVICE MedianScratch(const BlockScratch& block)
      : prefixes((PrefixSums*)(block.words + 2 * block.rows)),
        searches((MedianSearch*)(prefixes + block.rows + 1)),
        places((int*)(searches + 2 * block.rows)),
        spare(places + block.rows) {}

  // Once `find_errors` has run.
  DEVICE double score(int boundary, const Sides& sides) const {
    return absolute_score(
        sides, -2 * searches[2 * boundary].excess, -2 * searches[2 * boundary + 1].excess);
  }
};
static_assert(sizeof(PrefixSums) == 24 && sizeof(MedianSearch) == 24, "see growth.py");

DEVICE void sum_prefixes(
    const Problem& problem, const Rows& rows, const MedianScratch& scratch, int bit) {
  typedef Team<BLOCK_THREADS> Block;
  const double origin = target_origin(problem, rows);
  PrefixSums before{}, added;
  for (int first = 0; first <= rows.size; first += BLOCK_THREADS) {
    const int i = first + threadIdx.x, place = scratch.places[min(i, rows.size - 1)];
    const bool counts = i < rows.size && !(place & bit);
    const Entry entry = rows.entries[place];
    const double weight = counts ? entry.weight : 0;
    const PrefixSums own{
        before.weight + Block::scan(weight, added.weight),
        before.sum + Block::scan(weight * (problem.target(entry, 0) - origin), added.sum),
        before.size + Block::scan<int>(counts, added.size)};
    if (i <= rows.size) scratch.prefixes[i] = own;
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
    search.start = start.size, search.end = end.size;
  } else {
    search = {all_zeros + search.start - start.size, all_zeros + search.end - end.size,
              search.weight_wanted - weight, search.excess + (end.sum - start.sum)};
  }
}

// place_at(i) is the place of the i-th row, in the order in which boundaries pass them.
template <class PlaceAt>
DEVICE void find_errors(
    const Problem& problem, const Rows& rows, MedianScratch scratch, PlaceAt place_at) {
  const int sides = 2 * (rows.size - 1);
  for (int i = threadIdx.x; i < rows.size; i += BLOCK_THREADS) scratch.places[i] = place_at(i);
  __syncthreads();
  sum_prefixes(problem, rows, scratch, 0);
  for (int side = threadIdx.x; side < sides; side += BLOCK_THREADS) {
    const int start = side % 2 ? side / 2 + 1 : 0, end = side % 2 ? rows.size : side / 2 + 1;
    const PrefixSums from = scratch.prefixes[start], to = scratch.prefixes[end];
    scratch.searches[side] = {start, end, (to.weight - from.weight) / 2, (from.sum - to.sum) / 2};
  }
  __syncthreads();
  for (int bit = 1 << (31 - __clz(rows.size - 1)); bit; bit /= 2) {
    sum_prefixes(problem, rows, scratch, bit);
    const int zeros = scratch.prefixes[rows.size].size;
    for (int i = threadIdx.x; i < rows.size; i += BLOCK_THREADS) {
      const int place = scratch.places[i], zeros_before = scratch.prefixes[i].size;
      scratch.spare[place & bit ? zeros + i - zeros_before : zeros_before] = place;
    }
    for (int side = threadIdx.x; side < sides; side += BLOCK_THREADS)
      narrow(scratch.searches[side], scratch.prefixes, zeros);
    int* moved = scratch.spare;
    scratch.spare = scratch.places, scratch.places = moved;
    __syncthreads();
  }
  const double origin = target_origin(problem, rows);
  for (int side = threadIdx.x; side < sides; side += BLOCK_THREADS) {
    MedianSearch& search = scratch.searches[side];
    search.excess += search.weight_wanted *
                     (problem.target(rows.entries[scratch.places[search.start]], 0) - origin);
  }
  __syncthreads();
}
