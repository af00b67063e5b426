// Grows trees with exact splits, from scikit-learn's random draws. A block takes one tree at a time
// (builder.cuh); once none is left, it helps the others with their nodes (work_sharing.cuh).
// VARIANT is twice the criterion, plus one for random splits, plus ten for sparse rows.
#include "device/prelude.cuh"
#include "teams.cuh"
#include "records.cuh"
#include "criteria.cuh"
#include "columns.cuh"
#include "sorting.cuh"
#include "scratch.cuh"
#include "medians.cuh"
#include "range_medians.cuh"
#include "constants.cuh"
#include "random_stream.cuh"
#include "shuffle.cuh"
#include "features.cuh"
#include "best_split.cuh"
#include "random_split.cuh"
#include "score_bounds.cuh"
#include "search.cuh"
#include "work_sharing.cuh"
#include "describe.cuh"
#include "frontier.cuh"
#include "builder.cuh"

// Each line of arguments fills a part of one of the structs below.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2) grow_trees(
    const float* __restrict__ X, const int* __restrict__ columns, const int64* __restrict__ starts,
    const float* __restrict__ by_column, const int* __restrict__ column_rows,
    const int64* __restrict__ column_starts, const bool* __restrict__ has_missing,
    const double* __restrict__ targets, int64 rows, int64 features, int64 outputs, int64 classes,
    int64 max_features, int64 min_leaf, double tolerance, int64 is_whole, int64 draws_side_first,
    int64 max_depth, int64 min_split, int64 max_leaves, double min_weight_share,
    double min_decrease, int64 entry_capacity, int64 node_capacity, Entry* entries, int* places,
    NodeRecord* nodes, double* sums, int* orders, Trial* trials, FrontierNode* frontiers,
    int64 trees, int* counters, int* unclaimed, PostedSearch* posted, Key* words,
    int64 words_per_block, double* carries, const int* __restrict__ root_sizes,
    const unsigned* __restrict__ seeds, TreeSize* sizes) {
  const Problem problem{{X, columns, starts, features},
                        {by_column, column_rows, column_starts, rows},
                        has_missing,
                        targets,
                        (int)features,
                        (int)outputs,
                        (int)classes,
                        (int)max_features,
                        (int)min_leaf,
                        (float)tolerance,
                        is_whole != 0,
                        draws_side_first != 0};
  const StoppingRules rules{(int)max_depth, (int)min_split, (int)max_leaves, min_weight_share,
                            min_decrease};
  const ForestBuffers buffers{rows,  entry_capacity, node_capacity, entries, places,
                              nodes, sums,           orders,        trials,  frontiers};
  const WorkQueue queue{(int)trees, counters, unclaimed, posted};
  const BlockScratch scratch{words + blockIdx.x * words_per_block, entry_capacity,
                             carries + (int64)blockIdx.x * BLOCK_THREADS * problem.channels()};
  constexpr int NODES_BETWEEN_CHECKS = 64;
  if (threadIdx.x == 0) atomicAdd(counters + STARTED_BLOCKS, 1);

  for (TreeBuilder builder{problem, rules, buffers};;) {
    if (builder.current == NO_NODE) {
      if (threadIdx.x == 0 && builder.tree >= 0)
        sizes[builder.tree] = builder.size, atomicAdd(counters + FINISHED_TREES, 1);
      const int tree = broadcast(threadIdx.x ? 0 : atomicAdd(counters + STARTED_TREES, 1));
      if (tree < trees)
        builder.start(tree, root_sizes[tree], seeds[tree]);
      else
        builder.tree = -1;
    }
    const bool has_tree = builder.tree >= 0;
    FrontierNode outcome{0, NO_NODE};
    if (has_tree && builder.size.visited % NODES_BETWEEN_CHECKS == 0 &&
        __syncthreads_count(threadIdx.x == 0 && queue.read(INTERRUPTED)))
      return;
    if (!has_tree || builder.may_split()) {
      int constants = 0;
      const SplitSearch search = has_tree ? builder.draw_features(constants) : SplitSearch{};
      const Split split = queue.find_split(problem, scratch, builder.tree, search);
      if (!has_tree) return;
      outcome = builder.apply(split, constants);
    }
    builder.advance(outcome);
  }
}
