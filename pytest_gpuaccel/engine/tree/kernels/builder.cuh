// Builds one tree with one block. Nodes are visited in scikit-learn's order, since each node's
// random draws continue from the previous node's: depth first, or best first with `max_leaf_nodes`.
#pragma once
#include "device/prelude.cuh"
#include "columns.cuh"
#include "constant_features.cuh"
#include "criteria.cuh"
#include "feature_sampling.cuh"
#include "frontier.cuh"
#include "node_statistics.cuh"
#include "partition.cuh"
#include "random_stream.cuh"
#include "records.cuh"
#include "search.cuh"
#include "thread_group.cuh"

// Up to this many rows a warp partitions a node and sums its children, with fewer barriers than
// the block needs.
constexpr int WARP_NODE_ROWS = 256;
// Up to this many features, their permutation is kept in shared memory.
constexpr int SHARED_FEATURES = 512;

struct StoppingRules {
  int max_depth, min_samples_split, max_leaf_nodes;
  double min_weight_fraction_leaf, min_impurity_decrease;
};

// What a tree's builder holds between two nodes, from one launch to the next.
struct Checkpoint {
  enum Stage { NOT_STARTED, PAUSED, FINISHED } stage;
  int current, n_leaves, frontier_size;
  unsigned rng_offset, rng_states[RandomStream::RING];
};
static_assert(sizeof(Checkpoint) == 20 + 4 * BLOCK_THREADS, "see growth.py");

// Arrays whose first dimension, left out below, is the tree. growth.py allocates them.
struct ForestBuffers {
  int64 n_rows, sample_capacity, node_capacity;
  const unsigned* seeds;  // in
  const int* root_sizes;  // in: the number of samples in the root
  // in/out [2][sample_capacity]: a node's samples are in list depth % 2
  Sample* samples;
  int* positions;  // in/out [n_rows], filled with -1: each row's index in `samples`; sparse X only
  NodeRecord* nodes;             // out [node_capacity]
  double* sums;                  // out [node_capacity][n_stats]
  TreeSize* sizes;               // out
  int* orders;                   // scratch [n_features]: see shuffle.cuh
  CandidateFeature* candidates;  // scratch [max_features]
  FrontierNode* frontiers;       // scratch [node_capacity]; null without `max_leaf_nodes`
  Checkpoint* checkpoints;       // in/out; zeros at the start
};

// All threads hold the same state, except for the frontier's size.
struct TreeBuilder {
  const Problem& problem;
  const StoppingRules& rules;
  const ForestBuffers& buffers;
  int tree = -1, current = NO_NODE, n_leaves = 0;
  unsigned rng_offset = 0;
  int frontier_size = 0;
  TreeSize size = {};
  double tree_weight = 0;

  DEVICE NodeRecord& node(int index) const {
    return buffers.nodes[tree * buffers.node_capacity + index];
  }
  DEVICE double* sums(int index) const {
    return buffers.sums + (tree * buffers.node_capacity + index) * problem.n_stats();
  }
  DEVICE Sample* samples(int depth, int start) const {
    return buffers.samples + (2 * tree + depth % 2) * buffers.sample_capacity + start;
  }
  DEVICE int* positions() const {
    return SKIPS_ZEROS ? buffers.positions + tree * buffers.n_rows : nullptr;
  }
  DEVICE NodeSamples current_samples() const {
    const NodeRecord& at = node(current);
    return {samples(at.depth, at.start),
            at.start,
            at.size,
            positions(),
            sums(current),
            at.weight,
            rules.min_weight_fraction_leaf * tree_weight};
  }
  DEVICE int* order() const {
    __shared__ int shared_order[SHARED_FEATURES];
    return problem.n_features <= SHARED_FEATURES
               ? shared_order
               : buffers.orders + (int64)tree * problem.n_features;
  }
  DEVICE RandomStream& stream() const {
    __shared__ RandomStream shared_stream;
    return shared_stream;
  }

  template <int THREADS>
  DEVICE void store_node(int index, NodeRecord record) const {
    record.number = record.left = NO_NODE;
    compute_node_statistics<THREADS>(
        problem, samples(record.depth, record.start), record, sums(index));
    if (ThreadGroup<THREADS>::rank() == 0) node(index) = record;
  }

  DEVICE void start(int index, int root_size, unsigned seed) {
    tree = index;
    current = 0;
    n_leaves = 1;
    rng_offset = 0;
    frontier_size = 0;
    size = {1, 0, 0};
    stream().seed(seed);
    for (int i = threadIdx.x; i < problem.n_features; i += BLOCK_THREADS)
      order()[i] = i << STATUS_BITS;
    for (int i = threadIdx.x; SKIPS_ZEROS && i < root_size; i += BLOCK_THREADS)
      positions()[samples(0, 0)[i].row] = i;
    store_node<BLOCK_THREADS>(0, {0, 0, 0, 0, root_size, 0, 0, NO_NODE});
    __syncthreads();
    tree_weight = node(0).weight;
  }

  // Stores the state of a finished or an unfinished tree, and lets go of it.
  DEVICE void save() {
    Checkpoint& saved = buffers.checkpoints[tree];
    __syncthreads();
    saved.rng_states[threadIdx.x] = stream().states[threadIdx.x];
    for (int i = threadIdx.x; i < problem.n_features; i += BLOCK_THREADS)
      buffers.orders[(int64)tree * problem.n_features + i] = order()[i];
    if (threadIdx.x == 0) {
      saved.stage = current == NO_NODE ? Checkpoint::FINISHED : Checkpoint::PAUSED;
      saved.current = current;
      saved.n_leaves = n_leaves;
      saved.frontier_size = frontier_size;
      saved.rng_offset = rng_offset;
      buffers.sizes[tree] = size;
    }
    tree = -1;
  }

  DEVICE void resume(int index) {
    const Checkpoint& saved = buffers.checkpoints[tree = index];
    current = saved.current;
    n_leaves = saved.n_leaves;
    rng_offset = saved.rng_offset;
    frontier_size = saved.frontier_size;
    size = buffers.sizes[tree];
    stream().seed(0);  // for its table
    stream().states[threadIdx.x] = saved.rng_states[threadIdx.x];
    for (int i = threadIdx.x; i < problem.n_features; i += BLOCK_THREADS)
      order()[i] = buffers.orders[(int64)tree * problem.n_features + i];
    __syncthreads();
    tree_weight = node(0).weight;
  }

  DEVICE bool may_split() const {
    const NodeRecord& at = node(current);
    return (at.depth < rules.max_depth) & (at.size >= rules.min_samples_split) &
           (at.impurity > EPSILON) &
           (at.weight >= 2 * (rules.min_weight_fraction_leaf * tree_weight));
  }

  // `n_constant_features` becomes how many features the node's children know to be constant.
  DEVICE SplitSearch draw_features(int& n_constant_features) {
    struct DrawResult {
      int n_candidates, n_constant_features;
      unsigned rng_offset;
    };
    const NodeSamples current_node = current_samples();
    const int known = rules.max_leaf_nodes ? 0 : node(current).n_constant_features;
    CandidateFeature* candidates = buffers.candidates + (int64)tree * problem.max_features;
    const CheckedFeatures checked = check_features(problem, current_node, order(), known);
    FeatureSampler sampler{problem,
                           current_node,
                           checked,
                           {order(), known, problem.n_features},
                           candidates,
                           stream(),
                           rng_offset,
                           known,
                           problem.max_features};
    if (!RANDOM_SPLITS && checked == ALL_CHECKED) sampler.draw_by_block();
    if (WARP_ID == 0) sampler.draw_by_warp();
    const DrawResult drawn =
        broadcast(DrawResult{sampler.n_candidates(), sampler.shuffle.head, sampler.rng_offset});
    n_constant_features = drawn.n_constant_features;
    rng_offset = drawn.rng_offset;
    return {current_node, candidates, drawn.n_candidates, SORT_ALL};
  }

  // Stores the children. Returns NO_NODE as `left` if the split improves too little.
  DEVICE FrontierNode apply_split(const Split& split, int n_constant_features) {
    if (!split.exists()) return {0, NO_NODE};
    const NodeRecord parent = node(current);
    const int left = size.stored;
    const auto child = [&](int side) {
      return NodeRecord{0,
                        0,
                        0,
                        parent.start + side * split.left_size,
                        side ? parent.size - split.left_size : split.left_size,
                        parent.depth + 1,
                        n_constant_features,
                        side ? parent.next : left + 1};
    };
    // Write to the other list, so that a partition never overwrites its input.
    Sample* target = samples(parent.depth + 1, parent.start);
    if (parent.size > WARP_NODE_ROWS) {
      partition<BLOCK_THREADS>(problem, current_samples(), split, target, positions());
    } else if (WARP_ID == 0) {
      partition<WARP_SIZE>(problem, current_samples(), split, target, positions());
    }
    __syncthreads();
#pragma unroll 1
    for (int side = 0; parent.size > WARP_NODE_ROWS && side < 2; ++side)
      store_node<BLOCK_THREADS>(left + side, child(side));
    if (parent.size <= WARP_NODE_ROWS && WARP_ID < 2) {
      store_node<WARP_SIZE>(left + WARP_ID, child(WARP_ID));
    }
    __syncthreads();

    // A split of no gain can round to a loss, which counts only where scikit-learn rounds alike.
    const bool is_checked =
        rules.min_impurity_decrease > 0 || (problem.has_exact_sums && CRITERION != POISSON);
    const double gain = is_checked || rules.max_leaf_nodes
                            ? improvement(parent, node(left), node(left + 1), tree_weight)
                            : 0;
    if (is_checked && gain + EPSILON < rules.min_impurity_decrease) return {0, NO_NODE};
    if (threadIdx.x == 0) {
      NodeRecord& own = node(current);
      own.left = left;
      own.feature = split.feature;
      own.threshold = split.threshold;
      own.missing_go_to_left = split.missing_go_to_left;
    }
    size.stored += 2;
    return {gain, left};
  }

  // Numbers the current node, whose split is given, and moves on to the next.
  DEVICE void advance(FrontierNode outcome) {
    if (threadIdx.x == 0) node(current).number = size.visited;
    ++size.visited;
    size.depth = max(size.depth, node(current).depth);
    if (!rules.max_leaf_nodes) {
      current = outcome.left == NO_NODE ? node(current).next : outcome.left;
      return;
    }
    const bool is_left_child = current % 2;
    int next = is_left_child ? current + 1 : NO_NODE;
    if (threadIdx.x == 0) {
      Frontier frontier{buffers.frontiers + tree * buffers.node_capacity, frontier_size};
      frontier.push(outcome);
      while (next == NO_NODE && frontier.size && n_leaves < rules.max_leaf_nodes)
        next = frontier.pop().left;
      frontier_size = frontier.size;
    }
    n_leaves += !is_left_child;
    current = broadcast(next);
  }
};
