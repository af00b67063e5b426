// One tree, grown by one block. Nodes are visited in scikit-learn's order, since each node's random
// draws follow from those of the node before it: depth first, or with `max_leaves` best first.
#pragma once
#include "device/prelude.cuh"

// Up to this many rows a warp moves and describes a node, with fewer barriers than the block needs.
constexpr int WARP_NODE_ROWS = 256;
constexpr int SHARED_FEATURES = 512;

struct StoppingRules {
  int max_depth, min_split, max_leaves;
  double min_weight_share, min_decrease;
};

// Arrays with a row for each tree. growth.py allocates them.
struct ForestBuffers {
  int64 rows, entry_capacity, node_capacity;
  Entry* entries;  // two lists for each tree, which a node's depth chooses between
  int* places;
  NodeRecord* nodes;
  double* sums;
  int* orders;
  Trial* trials;
  FrontierNode* frontiers;
};

// All threads hold the same state, but for the frontier's size.
struct TreeBuilder {
  const Problem& problem;
  const StoppingRules& rules;
  const ForestBuffers& buffers;
  int tree = -1, current = NO_NODE, leaves = 0;
  unsigned position = 0;
  int frontier_size = 0;
  TreeSize size = {};
  double tree_weight = 0;

  DEVICE NodeRecord& node(int index) const {
    return buffers.nodes[tree * buffers.node_capacity + index];
  }
  DEVICE double* sums(int index) const {
    return buffers.sums + (tree * buffers.node_capacity + index) * problem.channels();
  }
  DEVICE Entry* entries(int depth, int start) const {
    return buffers.entries + (2 * tree + depth % 2) * buffers.entry_capacity + start;
  }
  DEVICE int* places() const {
    return SKIPS_ZEROS ? buffers.places + tree * buffers.rows : nullptr;
  }
  DEVICE Rows rows() const {
    const NodeRecord& at = node(current);
    return {
        entries(at.depth, at.start),         at.start, at.size, places(), sums(current), at.weight,
        rules.min_weight_share * tree_weight};
  }
  DEVICE int* order() const {
    __shared__ int shared_order[SHARED_FEATURES];
    return problem.features <= SHARED_FEATURES ? shared_order
                                               : buffers.orders + (int64)tree * problem.features;
  }
  DEVICE RandomStream& stream() const {
    __shared__ RandomStream shared_stream;
    return shared_stream;
  }

  template <int TEAM>
  DEVICE void store(int index, NodeRecord record) const {
    record.number = record.left = NO_NODE;
    describe<TEAM>(problem, entries(record.depth, record.start), record, sums(index));
    if (Team<TEAM>::rank() == 0) node(index) = record;
  }

  DEVICE void start(int index, int root_size, unsigned seed) {
    tree = index, current = 0, leaves = 1, position = 0, frontier_size = 0, size = {1, 0, 0};
    stream().seed(seed);
    for (int i = threadIdx.x; i < problem.features; i += BLOCK_THREADS)
      order()[i] = i << VARIATION_BITS;
    for (int i = threadIdx.x; SKIPS_ZEROS && i < root_size; i += BLOCK_THREADS)
      places()[entries(0, 0)[i].row] = i;
    store<BLOCK_THREADS>(0, {0, 0, 0, 0, root_size, 0, 0, NO_NODE});
    __syncthreads();
    tree_weight = node(0).weight;
  }

  DEVICE bool may_split() const {
    const NodeRecord& at = node(current);
    return (at.depth < rules.max_depth) & (at.size >= rules.min_split) & (at.impurity > EPSILON) &
           (at.weight >= 2 * (rules.min_weight_share * tree_weight));
  }

  // `constants` becomes how many features the node's children know to be constant.
  DEVICE SplitSearch draw_features(int& constants) {
    struct Drawn {
      int trials, constants;
      unsigned position;
    };
    const Rows own = rows();
    const int known = rules.max_leaves ? 0 : node(current).constants;
    Trial* trials = buffers.trials + (int64)tree * problem.max_features;
    const Noted noted = note_variations(problem, own, order(), known);
    FeatureSampler sampler{problem,
                           own,
                           noted,
                           {order(), known, problem.features},
                           trials,
                           stream(),
                           position,
                           known,
                           problem.max_features};
    if (!RANDOM_SPLITS && noted == ALL_NOTED) sampler.draw_by_block();
    if (WARP_ID == 0) sampler.draw_by_warp();
    const Drawn drawn =
        broadcast(Drawn{sampler.trial_count(), sampler.shuffle.head, sampler.position});
    constants = drawn.constants, position = drawn.position;
    return {own, trials, drawn.trials, SORT_ALL};
  }

  // Stores the children. Returns none if the split improves too little.
  DEVICE FrontierNode apply(const Split& split, int constants) {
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
                        constants,
                        side ? parent.next : left + 1};
    };
    // The other list, so that a partition never overwrites its input.
    Entry* target = entries(parent.depth + 1, parent.start);
    if (parent.size > WARP_NODE_ROWS)
      partition<BLOCK_THREADS>(problem, rows(), split, target, places());
    else if (WARP_ID == 0)
      partition<WARP_SIZE>(problem, rows(), split, target, places());
    __syncthreads();
#pragma unroll 1
    for (int side = 0; parent.size > WARP_NODE_ROWS && side < 2; ++side)
      store<BLOCK_THREADS>(left + side, child(side));
    if (parent.size <= WARP_NODE_ROWS && WARP_ID < 2)
      store<WARP_SIZE>(left + WARP_ID, child(WARP_ID));
    __syncthreads();

    // A split of no gain can round to a loss, which counts only where scikit-learn rounds alike.
    const bool is_checked = rules.min_decrease > 0 || (problem.is_whole && CRITERION != POISSON);
    const double gain = is_checked || rules.max_leaves
                            ? improvement(parent, node(left), node(left + 1), tree_weight)
                            : 0;
    if (is_checked && gain + EPSILON < rules.min_decrease) return {0, NO_NODE};
    if (threadIdx.x == 0) {
      NodeRecord& own = node(current);
      own.left = left, own.feature = split.feature, own.threshold = split.threshold,
      own.missing_left = split.missing_left;
    }
    size.stored += 2;
    return {gain, left};
  }

  // Numbers the current node, whose split is given, and moves on to the next.
  DEVICE void advance(FrontierNode outcome) {
    if (threadIdx.x == 0) node(current).number = size.visited;
    ++size.visited, size.depth = max(size.depth, node(current).depth);
    if (!rules.max_leaves) {
      current = outcome.left == NO_NODE ? node(current).next : outcome.left;
      return;
    }
    const bool is_left_child = current % 2;
    int next = is_left_child ? current + 1 : NO_NODE;
    if (threadIdx.x == 0) {
      Frontier frontier{buffers.frontiers + tree * buffers.node_capacity, frontier_size};
      frontier.push(outcome);
      while (next == NO_NODE && frontier.size && leaves < rules.max_leaves)
        next = frontier.pop().left;
      frontier_size = frontier.size;
    }
    leaves += !is_left_child;
    current = broadcast(next);
  }
};
