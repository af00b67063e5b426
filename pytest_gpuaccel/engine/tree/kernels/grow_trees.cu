// Grows CART trees with exact splits, making the same random draws as scikit-learn.
//
// A block builds one tree at a time (builder.cuh). For each node it draws the candidate features
// (feature_sampling.cuh), finds the split with the highest score (search.cuh; the equations are in
// criteria.cuh), and partitions the samples (partition.cuh). Once no tree is left to start, the
// block searches features for the nodes of other blocks (work_sharing.cuh).
//
// When a launch's time is up, each block saves its tree after the node at hand. The host launches
// again until no tree is left unfinished.
//
// VARIANT is twice the `Criterion`, plus one for random splits, plus ten for sparse X.
//
// X, indices, indptr   in  [n_rows][n_features]: CSR, or dense with the last two null
// csc_values, csc_...  in  the same matrix as CSC; null for dense X
// targets              in  [n_rows][n_outputs]: values, or class indices. See also `Sample`.
// settings, workspace  see their structs below
// buffers              see `ForestBuffers` in builder.cuh, which also receives the trees
#include "device/prelude.cuh"
#include "builder.cuh"
#include "criteria.cuh"
#include "records.cuh"
#include "scratch.cuh"
#include "thread_group.cuh"
#include "work_sharing.cuh"

// scikit-learn's parameters, with each fraction turned into a number of rows or features.
struct TreeParameters {
  int64 max_features, max_depth, max_leaf_nodes, min_samples_split, min_samples_leaf;
  double min_weight_fraction_leaf, min_impurity_decrease;
  // `Problem` in criteria.cuh explains these two.
  double feature_threshold;
  int64 draws_missing_side_first;
};

struct FitSettings {
  DataShape shape;
  TreeParameters parameters;
  const bool* has_missing;  // in [n_features], or null: whether the feature has missing values
  int64 has_exact_sums;
};

// What the blocks use to share out the work, and the working memory of each.
struct Workspace {
  int64 n_trees, max_cycles;
  int* counters;               // in/out [5], by `Counter`; zeros at the start
  int* unclaimed;              // in/out [n_trees]; zeros at the start
  PublishedSearch* published;  // scratch [n_trees]
  int64 words_per_block;
  Key* words;       // scratch [gridDim.x][words_per_block]
  double* carries;  // scratch [gridDim.x][BLOCK_THREADS][n_stats]
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2) grow_trees(
    const float* __restrict__ X, const int* __restrict__ indices, const int64* __restrict__ indptr,
    const float* __restrict__ csc_values, const int* __restrict__ csc_indices,
    const int64* __restrict__ csc_indptr, const double* __restrict__ targets,
    const FitSettings settings, const ForestBuffers buffers, const Workspace workspace) {
  // The arguments' integers are 64 bits wide. The loops use narrower copies.
  const DataShape shape = settings.shape;
  const TreeParameters parameters = settings.parameters;
  const Problem problem{{X, indices, indptr, shape.n_features},
                        {csc_values, csc_indices, csc_indptr, shape.n_rows},
                        settings.has_missing,
                        targets,
                        (int)shape.n_features,
                        (int)shape.n_outputs,
                        (int)shape.n_classes,
                        (int)parameters.max_features,
                        (int)parameters.min_samples_leaf,
                        (float)parameters.feature_threshold,
                        settings.has_exact_sums != 0,
                        parameters.draws_missing_side_first != 0};
  const StoppingRules rules{(int)parameters.max_depth, (int)parameters.min_samples_split,
                            (int)parameters.max_leaf_nodes, parameters.min_weight_fraction_leaf,
                            parameters.min_impurity_decrease};
  const WorkQueue queue{(int)workspace.n_trees, workspace.counters, workspace.unclaimed,
                        workspace.published};
  const BlockScratch scratch{
      workspace.words + blockIdx.x * workspace.words_per_block, buffers.sample_capacity,
      workspace.carries + (int64)blockIdx.x * BLOCK_THREADS * problem.n_stats()};
  constexpr int NODES_BETWEEN_CHECKS = 64, LARGE_NODE_ROWS = 4096;
  __shared__ int64 deadline;
  if (threadIdx.x == 0) {
    atomicAdd(queue.counters + STARTED_BLOCKS, 1);
    deadline = clock64() + workspace.max_cycles;
  }
  // For one thread. It passes over finished trees, and once the time is up over all of them.
  const auto claim_tree = [&](bool has_just_begun) {
    for (const bool is_late = !has_just_begun && clock64() > deadline;;) {
      const int tree = atomicAdd(queue.counters + STARTED_TREES, 1);
      if (tree >= workspace.n_trees) return -1;
      const bool is_finished = buffers.checkpoints[tree].stage == Checkpoint::FINISHED;
      if (!is_finished && !is_late) return tree;
      if (!is_finished) atomicAdd(queue.counters + UNFINISHED_TREES, 1);
      atomicAdd(queue.counters + RELEASED_TREES, 1);
    }
  };

  for (TreeBuilder builder{problem, rules, buffers};;) {
    const bool has_just_begun = builder.tree < 0;
    bool is_leaving = builder.current == NO_NODE;
    if (!is_leaving && (builder.size.visited % NODES_BETWEEN_CHECKS == 0 ||
                        builder.node(builder.current).size > LARGE_NODE_ROWS)) {
      if (__syncthreads_count(threadIdx.x == 0 && queue.read(INTERRUPTED))) return;
      is_leaving = __syncthreads_count(threadIdx.x == 0 && clock64() > deadline);
    }
    if (is_leaving) {
      if (!has_just_begun) builder.save();
      if (!has_just_begun && threadIdx.x == 0) {
        if (builder.current != NO_NODE) atomicAdd(queue.counters + UNFINISHED_TREES, 1);
        atomicAdd(queue.counters + RELEASED_TREES, 1);
      }
      const int tree = broadcast(threadIdx.x ? 0 : claim_tree(has_just_begun));
      if (tree >= 0 && buffers.checkpoints[tree].stage == Checkpoint::PAUSED) {
        builder.resume(tree);
      } else if (tree >= 0) {
        builder.start(tree, buffers.root_sizes[tree], buffers.seeds[tree]);
      }
    }
    const bool has_tree = builder.tree >= 0;
    FrontierNode outcome{0, NO_NODE};
    if (!has_tree || builder.may_split()) {
      int n_constant_features = 0;
      const SplitSearch search =
          has_tree ? builder.draw_features(n_constant_features) : SplitSearch{};
      const Split split = queue.find_split(problem, scratch, builder.tree, search);
      if (!has_tree) return;
      outcome = builder.apply_split(split, n_constant_features);
    }
    builder.advance(outcome);
  }
}
