// Builds the histograms of those of the newest nodes that are built from their rows: for each
// feature and bin, the sums of the gradients, of the hessians and of the rows.
// A block takes one group of features and a range of the rows. A thread takes a few rows at a time.
//
// Shared memory adds only 32 bits at once, so a gradient and a hessian are two limbs each, with
// room for the carries of a round of rows. A bin's 8 features by 4 limbs fill the 32 banks, and
// each lane goes through them in an order of its own, so that there are no bank conflicts.
//
// tree, nodes     in      the tree so far
// binned          in      [n_rows][n_groups]: eight bins in each word
// order           in      [2][n_rows]: the nodes' rows, from partition_rows.cu
// gradient_pairs  in      [n_rows]
// histograms      in/out  [n_slots][n_features][N_SUMS][BINS]: it adds to slots 0 and 1
#include "device/prelude.cuh"
#include "records.cuh"

constexpr int LIMBS = 4, CELLS = BINS * FEATURES_PER_GROUP,
              CELLS_PER_THREAD = CELLS / BLOCK_THREADS;
// Fewer rows do not repay the cost of adding a block's histogram to the global one.
constexpr int MIN_ROWS_PER_BLOCK = 1024;

struct alignas(16) Cell {
  unsigned limbs[LIMBS];
};

DEVICE void swap_if(bool condition, unsigned& first, unsigned& second) {
  const unsigned kept = first;
  first = condition ? second : first;
  second = condition ? kept : second;
}

DEVICE void add_row(
    unsigned long long bins, int64 gradient, int64 hessian, int limb_bits, Cell* cells,
    unsigned* counts) {
  const unsigned low = (1u << limb_bits) - 1;
  unsigned limbs[LIMBS] = {(unsigned)gradient & low, (unsigned)(gradient >> limb_bits),
                           (unsigned)hessian & low, (unsigned)(hessian >> limb_bits)};
  const int first_feature = threadIdx.x % FEATURES_PER_GROUP;
  const int first_limb = threadIdx.x / FEATURES_PER_GROUP % LIMBS;
  swap_if(first_limb & 1, limbs[0], limbs[1]);
  swap_if(first_limb & 1, limbs[2], limbs[3]);
  swap_if(first_limb & 2, limbs[0], limbs[2]);
  swap_if(first_limb & 2, limbs[1], limbs[3]);
#pragma unroll
  for (int i = 0; i < FEATURES_PER_GROUP; ++i) {
    const int feature = first_feature ^ i;
    const int cell = (int)(bins >> 8 * feature & 255) * FEATURES_PER_GROUP + feature;
#pragma unroll
    for (int j = 0; j < LIMBS; ++j) atomicAdd(cells[cell].limbs + (first_limb ^ j), limbs[j]);
    if (counts) atomicAdd(counts + cell, 1u);
  }
}

DEVICE int64 join_limbs(unsigned low, unsigned high, int limb_bits) {
  return (int)high * (1LL << limb_bits) + low;
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2) build_histograms(
    const TreeState* __restrict__ tree, const Node* __restrict__ nodes,
    const unsigned long long* __restrict__ binned, const int* __restrict__ order,
    const GradientPair* __restrict__ gradient_pairs, unsigned long long* histograms) {
  constexpr int ITEMS = 4;
  __shared__ Cell cells[CELLS];
  __shared__ unsigned counts[CELLS];
  if (!tree->is_growing) return;
  const int n_groups = tree->n_groups, group = blockIdx.x % n_groups, limb_bits = tree->limb_bits;
  const int rows_per_round = 1 << (32 - limb_bits), thread = threadIdx.x;
  const bool needs_counts = !tree->has_unit_hessians;
  const double gradient_scale = tree->scales[GRADIENTS], hessian_scale = tree->scales[HESSIANS];

  for (int side = 0; side < min(tree->size, 2); ++side) {
    const Node& node = nodes[tree->newest() + side];
    const int rows_per_block =
        max(node.n_rows / (int)(gridDim.x / n_groups) + 1, MIN_ROWS_PER_BLOCK);
    const int begin = blockIdx.x / n_groups * rows_per_block;
    const int end = min(begin + rows_per_block, node.n_rows);
    if (!node.is_built_from_rows || begin >= end) continue;
    const int* node_rows =
        node.depth ? order + node.depth % 2 * (int64)tree->n_rows + node.start : nullptr;

    int64 gradients[CELLS_PER_THREAD] = {}, hessians[CELLS_PER_THREAD] = {};
    for (int cell = thread; cell < CELLS; cell += BLOCK_THREADS) {
      cells[cell] = {};
      counts[cell] = 0;
    }
    for (int first = begin; first < end; first += rows_per_round) {
      const int last = min(first + rows_per_round, end) - 1;
      __syncthreads();
      for (int at = first + thread; at <= last; at += ITEMS * BLOCK_THREADS) {
        unsigned long long bins[ITEMS];
        GradientPair pairs[ITEMS];
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
          const int position = min(at + i * BLOCK_THREADS, last);
          const int row = node_rows ? node_rows[position] : position;
          bins[i] = binned[row * (int64)n_groups + group];
          pairs[i] = gradient_pairs[row];
        }
#pragma unroll
        for (int i = 0; i < ITEMS; ++i)
          if (at + i * BLOCK_THREADS <= last)
            add_row(
                bins[i], llrint(pairs[i].gradient * gradient_scale),
                llrint(pairs[i].hessian * hessian_scale), limb_bits, cells,
                needs_counts ? counts : nullptr);
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < CELLS_PER_THREAD; ++i) {
        const Cell cell = cells[i * BLOCK_THREADS + thread];
        cells[i * BLOCK_THREADS + thread] = {};
        gradients[i] += join_limbs(cell.limbs[0], cell.limbs[1], limb_bits);
        hessians[i] += join_limbs(cell.limbs[2], cell.limbs[3], limb_bits);
      }
    }

    const int feature = group * FEATURES_PER_GROUP + thread % FEATURES_PER_GROUP;
#pragma unroll
    for (int i = 0; i < CELLS_PER_THREAD; ++i) {
      const int cell = i * BLOCK_THREADS + thread;
      const unsigned long long n_rows = needs_counts ? counts[cell] : hessians[i];
      if (!n_rows || feature >= tree->n_features) continue;
      unsigned long long* bin =
          histograms + tree->histogram_at(side, feature) + cell / FEATURES_PER_GROUP;
      atomicAdd(bin + GRADIENTS * BINS, (unsigned long long)gradients[i]);
      atomicAdd(bin + HESSIANS * BINS, (unsigned long long)hessians[i]);
      atomicAdd(bin + COUNTS * BINS, n_rows);
    }
  }
}
