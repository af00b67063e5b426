// Adds the rows of the newest nodes that are summed to the histograms in slots 0 and 1.
// A block takes one group of features and a share of the rows. A thread takes a few rows at a time.
//
// Shared memory adds only 32 bits at once, so a gradient and a hessian are two limbs each, with
// room for the carries of a round of rows. A bin's 8 features by 4 limbs fill the 32 banks, and
// each lane goes through them in an order of its own, so that no two ever meet in a bank.
#include "device/prelude.cuh"
#include "records.cuh"

constexpr int LIMBS = 4, CELLS = BINS * GROUP, OWN_CELLS = CELLS / BLOCK_THREADS;
// Fewer are not worth a block's adding its histogram to the others'.
constexpr int MIN_SHARE = 1024;

struct alignas(16) Cell {
  unsigned limbs[LIMBS];
};

DEVICE void swap_if(bool wanted, unsigned& first, unsigned& second) {
  const unsigned kept = first;
  first = wanted ? second : first, second = wanted ? kept : second;
}

DEVICE void add_row(
    unsigned long long bins, int64 gradient, int64 hessian, int limb_bits, Cell* cells,
    unsigned* tallies) {
  const unsigned low = (1u << limb_bits) - 1;
  unsigned limbs[LIMBS] = {(unsigned)gradient & low, (unsigned)(gradient >> limb_bits),
                           (unsigned)hessian & low, (unsigned)(hessian >> limb_bits)};
  const int first_feature = threadIdx.x % GROUP, first_limb = threadIdx.x / GROUP % LIMBS;
  swap_if(first_limb & 1, limbs[0], limbs[1]), swap_if(first_limb & 1, limbs[2], limbs[3]);
  swap_if(first_limb & 2, limbs[0], limbs[2]), swap_if(first_limb & 2, limbs[1], limbs[3]);
#pragma unroll
  for (int i = 0; i < GROUP; ++i) {
    const int feature = first_feature ^ i,
              cell = (int)(bins >> 8 * feature & 255) * GROUP + feature;
#pragma unroll
    for (int j = 0; j < LIMBS; ++j) atomicAdd(cells[cell].limbs + (first_limb ^ j), limbs[j]);
    if (tallies) atomicAdd(tallies + cell, 1u);
  }
}

DEVICE int64 joined(unsigned low, unsigned high, int limb_bits) {
  return (int)high * (1LL << limb_bits) + low;
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2) fill_histograms(
    const Tree* __restrict__ tree, const Node* __restrict__ nodes,
    const unsigned long long* __restrict__ binned, const int* __restrict__ order,
    const Slope* __restrict__ slopes, unsigned long long* histograms) {
  constexpr int AT_ONCE = 4;
  __shared__ Cell cells[CELLS];
  __shared__ unsigned tallies[CELLS];
  if (!tree->is_growing) return;
  const int groups = tree->groups, group = blockIdx.x % groups, limb_bits = tree->limb_bits;
  const int round = 1 << (32 - limb_bits), thread = threadIdx.x;
  const bool is_tallied = !tree->has_unit_hessians;
  const double gradient_scale = tree->scales[GRADIENTS], hessian_scale = tree->scales[HESSIANS];

  for (int side = 0; side < min(tree->size, 2); ++side) {
    const Node& node = nodes[tree->newest() + side];
    const int share = max(node.rows / (int)(gridDim.x / groups) + 1, MIN_SHARE);
    const int begin = blockIdx.x / groups * share, end = min(begin + share, node.rows);
    if (!node.is_summed || begin >= end) continue;
    const int* own = node.depth ? order + node.depth % 2 * (int64)tree->rows + node.start : nullptr;

    int64 gradients[OWN_CELLS] = {}, hessians[OWN_CELLS] = {};
    for (int cell = thread; cell < CELLS; cell += BLOCK_THREADS)
      cells[cell] = {}, tallies[cell] = 0;
    for (int first = begin; first < end; first += round) {
      const int last = min(first + round, end) - 1;
      __syncthreads();
      for (int at = first + thread; at <= last; at += AT_ONCE * BLOCK_THREADS) {
        unsigned long long bins[AT_ONCE];
        Slope slope[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; ++i) {
          const int place = min(at + i * BLOCK_THREADS, last), row = own ? own[place] : place;
          bins[i] = binned[row * (int64)groups + group], slope[i] = slopes[row];
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; ++i)
          if (at + i * BLOCK_THREADS <= last)
            add_row(
                bins[i], llrint(slope[i].gradient * gradient_scale),
                llrint(slope[i].hessian * hessian_scale), limb_bits, cells,
                is_tallied ? tallies : nullptr);
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < OWN_CELLS; ++i) {
        const Cell cell = cells[i * BLOCK_THREADS + thread];
        cells[i * BLOCK_THREADS + thread] = {};
        gradients[i] += joined(cell.limbs[0], cell.limbs[1], limb_bits);
        hessians[i] += joined(cell.limbs[2], cell.limbs[3], limb_bits);
      }
    }

    const int feature = group * GROUP + thread % GROUP;
#pragma unroll
    for (int i = 0; i < OWN_CELLS; ++i) {
      const int cell = i * BLOCK_THREADS + thread;
      const unsigned long long rows = is_tallied ? tallies[cell] : hessians[i];
      if (!rows || feature >= tree->features) continue;
      unsigned long long* bin = histograms + tree->histogram_at(side, feature) + cell / GROUP;
      atomicAdd(bin + GRADIENTS * BINS, (unsigned long long)gradients[i]);
      atomicAdd(bin + HESSIANS * BINS, (unsigned long long)hessians[i]);
      atomicAdd(bin + ROWS * BINS, rows);
    }
  }
}
