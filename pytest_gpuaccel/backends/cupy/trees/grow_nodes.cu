// Grows tasks. A block takes one at a time, and its warps try a feature each.
// A task of up to `exact_rows` rows is grown to its leaves, depth first, with exact splits.
// A larger one is split once, from bins, and its children become tasks for later launches: large
// ones from the front of `later`, small ones from its back.
// VARIANT is twice the criterion, plus one for random splits, plus ten for sparse rows.
#include "../numerics/teamwork.cuh"
#include "records.cuh"
#include "criteria.cuh"
#include "medians.cuh"
#include "describe.cuh"
#include "sparsity.cuh"
#include "features.cuh"
#include "boundaries.cuh"
#include "histograms.cuh"

// What shared memory holds for each warp, and for the block. growth.py lends the rest.
constexpr int SHARED_WORDS = 512, SHARED_CARRIES = 32, SHARED_FEATURES = 1024;
enum Counter { NEXT_TASK, LARGE_CHILDREN, SMALL_CHILDREN, INTERRUPTED };

struct Workshop {
  unsigned long long* spare_words;  // for each warp: `words`, then its carries
  count words;
  int* order;
};

DEVICE Bench bench_of(int warp, const Workshop& shop, const Problem& problem, int words) {
  __shared__ unsigned long long shared_words[WARPS][SHARED_WORDS];
  __shared__ double shared_carries[WARPS][SHARED_CARRIES];
  __shared__ float cuts[WARPS][BINS];
  unsigned long long* spare = shop.spare_words + warp * (shop.words + problem.channels());
  return {words <= SHARED_WORDS ? shared_words[warp] : spare,
          problem.channels() <= SHARED_CARRIES ? shared_carries[warp] : (double*)spare + shop.words,
          cuts[warp]};
}

// Every thread gets the split. `random` and `constants_known` advance in warp 0 alone.
DEVICE Split find_split(
    const Problem& problem, const Rows& rows, bool large, const Workshop& shop, unsigned& random,
    int& constants_known) {
  __shared__ Trial trials[WARPS];
  __shared__ Split found[WARPS], refined;
  __shared__ float nearby_low[WARPS], nearby_high[WARPS];
  __shared__ int trial_count;
  if (SPARSE) note_rows(problem, rows);
  const int words = histogram_words(problem);
  FeatureDraw draw{shop.order, constants_known, problem.features};
  Split best = NO_SPLIT;
  Range best_nearby;
  // A large node learns only by trying a feature whether it varies, and goes on until one does.
  bool any_varied = !large;
  for (int tried = 0, listed = 1; listed && (tried < problem.max_features || !any_varied);) {
    if (OWN_WARP == 0) {
      const int due = tried < problem.max_features ? problem.max_features : problem.features;
      const int drawn = draw.next_trials(problem, rows, due, large, random, trials);
      if (LANE == 0) trial_count = drawn;
    }
    __syncthreads();
    listed = trial_count;
    if (OWN_WARP < listed) {
      const Trial trial = trials[OWN_WARP];
      Split split;
      Range nearby;
      if (RANDOM_SPLITS || large) {
        const Bench bench = bench_of(OWN_WARP, shop, problem, words);
        Histogram bins(problem, rows, bench, words <= SHARED_WORDS);
        bins.missing_left = trial.missing_left;
        split = RANDOM_SPLITS
                    ? random_split(bins, rows, trial.feature, trial.draw, bench)
                    : binned_split(bins, rows, trial.feature, trial.draw / 0x1p31, bench, nearby);
      } else {
        const Column column(problem, rows, trial.feature);
        const int keys = column.is_short ? column.stored.size + 1 : rows.size;
        split = exact_split(problem, rows, trial.feature, column, bench_of(OWN_WARP, shop, problem, keys));
      }
      if (LANE == 0) found[OWN_WARP] = split, nearby_low[OWN_WARP] = nearby.low, nearby_high[OWN_WARP] = nearby.high;
    }
    __syncthreads();
    for (int i = 0; i < listed && (tried < problem.max_features || !any_varied); ++i, ++tried) {
      if (found[i].score > best.score) best = found[i], best_nearby = {nearby_low[i], nearby_high[i]};
      any_varied |= found[i].varies;
    }
  }
  if (OWN_WARP == 0) constants_known += draw.found;
  if (RANDOM_SPLITS || !large || !best.exists()) return best;

  const Bench first_bench = bench_of(0, shop, problem, words);
  const Histogram bins(problem, rows, first_bench, words <= SHARED_WORDS);
  const Split finer = refined_split(bins, rows, best.feature, best_nearby, first_bench);
  if (threadIdx.x == 0) refined = finer.score > best.score ? finer : best;
  __syncthreads();
  return refined;
}

// Copies the entries to `target`, left before right, each side in its old order. Returns the point
// midway between the sides, which is infinite where only missing values go right.
DEVICE double partition(const Problem& problem, const Rows& rows, const Split& split, Entry* target) {
  constexpr int AT_ONCE = 4;
  __shared__ float highest_left[WARPS], lowest_right[WARPS];
  float highest = -INFINITE, lowest = INFINITE;
  const float cut = __double2float_rd(split.cut);  // compared as it was when the rows were counted
  int lefts_before = 0;
  for (int first = 0; first < rows.size; first += AT_ONCE * BLOCK_THREADS) {
    const int own = first + AT_ONCE * threadIdx.x;
    Entry entries[AT_ONCE];
    unsigned sides = 0;
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) entries[j] = rows.entries[min(own + j, rows.size - 1)];
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) {
      const float value = problem.value(entries[j].row, split.feature);
      const bool goes_left = isnan(value) ? split.missing_left : value <= cut;
      if (goes_left) highest = fmaxf(highest, value); else lowest = fminf(lowest, value);
      sides |= (goes_left && own + j < rows.size) << j;
    }
    int lefts_here, lefts = lefts_before + block_scan(__popc(sides), lefts_here);
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j)
      if (own + j < rows.size) target[sides >> j & 1 ? lefts++ : split.left_size + own + j - lefts] = entries[j];
    lefts_before += lefts_here;
  }
  highest = warp_max(highest), lowest = warp_min(lowest);
  if (LANE == 0) highest_left[OWN_WARP] = highest, lowest_right[OWN_WARP] = lowest;
  __syncthreads();
  for (int warp = 0; warp < WARPS; ++warp)
    highest = fmaxf(highest, highest_left[warp]), lowest = fminf(lowest, lowest_right[warp]);
  return highest / 2.0 + lowest / 2.0;
}

// entries[depth % 2][tree][place] holds a node's rows, so a partition never overwrites its input.
// first_nodes[tree][place] becomes the number of nodes that start at that place.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2) grow_nodes(
    const float* __restrict__ X, const int* __restrict__ columns, const count* __restrict__ starts,
    const float* __restrict__ by_column, const int* __restrict__ column_rows,
    const count* __restrict__ column_starts, int* places, count rows_in_X, count features, count has_missing,
    const double* __restrict__ targets, count outputs, count classes,
    count max_features, count max_depth, count min_split, count min_leaf, double min_weight_share,
    double min_decrease, double tolerance, count exact_rows,
    count trees, const double* __restrict__ tree_weights, Entry* entries,
    Grown* grown, double* sums, int* grown_count, int* first_nodes,
    const Task* __restrict__ tasks, count task_count, Task* later, int* counters,
    unsigned long long* spare_words, count words, int* spare_features, Task* stacks) {
  __shared__ int shared_features[SHARED_FEATURES], claimed_task, claimed_node;
  const Problem problem{{X, columns, starts, features}, {by_column, column_rows, column_starts, rows_in_X},
                        targets, (int)features, (int)outputs, (int)classes,
                        (int)max_features, (int)min_leaf, (float)tolerance, has_missing != 0};
  int* order = features <= SHARED_FEATURES ? shared_features : spare_features + blockIdx.x * features;
  const Workshop shop{spare_words + blockIdx.x * WARPS * (words + problem.channels()), words, order};
  // Right children still to be grown. Their `seed` is how many constants were known above them.
  Task* stack = stacks + blockIdx.x * exact_rows;

  for (;; __syncthreads()) {
    if (threadIdx.x == 0) claimed_task = atomicAdd(counters + NEXT_TASK, 1);
    for (int i = threadIdx.x; i < features; i += BLOCK_THREADS) order[i] = i;
    __syncthreads();
    if (claimed_task >= task_count) return;
    Task at = tasks[claimed_task];
    const bool large = at.size > exact_rows;
    const double tree_weight = tree_weights[at.tree];
    unsigned random = at.seed;
    int constants_known = 0;

    for (int waiting = 0; waiting >= 0;) {
      // The host sets the flag on Ctrl-C, while this runs.
      if (threadIdx.x == 0) claimed_node = ((volatile int*)counters)[INTERRUPTED] ? -1 : atomicAdd(grown_count, 1);
      __syncthreads();
      if (claimed_node < 0) return;
      const count node = claimed_node, place = at.tree * rows_in_X + at.start, half = trees * rows_in_X;
      Rows rows{entries + at.depth % 2 * half + place, at.size, min_weight_share * tree_weight,
                SPARSE ? places + at.tree * rows_in_X : nullptr, sums + node * problem.channels()};
      describe(problem, rows);

      Split split = NO_SPLIT;
      if (at.depth < max_depth && at.size >= min_split && rows.weight >= 2 * rows.min_leaf_weight && rows.impurity > EPSILON)
        split = find_split(problem, rows, large, shop, random, constants_known);
      if (split.exists() && min_decrease > 0 && gain(problem, rows, split.score) / tree_weight + EPSILON < min_decrease)
        split = NO_SPLIT;
      const int left_size = split.exists() ? split.left_size : 0, right_size = at.size - left_size;
      const double midway = left_size ? partition(problem, rows, split, entries + (at.depth + 1) % 2 * half + place) : 0;

      const Task children[2] = {{at.tree, at.start, left_size, at.depth + 1, at.lefts + 1},
                                {at.tree, at.start + left_size, right_size, at.depth + 1, 0, (unsigned)constants_known}};
      if (threadIdx.x == 0) {
        grown[node] = {RANDOM_SPLITS ? split.cut : midway, rows.impurity, rows.weight, at.tree, at.start,
                       at.size, at.depth, at.lefts, left_size, split.feature,
                       split.saw_missing ? split.missing_left : left_size > right_size};
        if (!left_size) first_nodes[place] = at.lefts + 1;
        if (left_size && !large) stack[waiting] = children[1];
#pragma unroll
        for (int side = 0; side < 2; ++side) {
          if (!left_size || !large) break;
          Task child = children[side];
          child.seed = child_seed(random);
          later[child.size > exact_rows ? atomicAdd(counters + LARGE_CHILDREN, 1)
                                        : 2 * task_count - 1 - atomicAdd(counters + SMALL_CHILDREN, 1)] = child;
        }
      }
      if (large) break;
      if (left_size) at = children[0], ++waiting;
      else if (waiting--) at = stack[waiting], constants_known = at.seed;
    }
  }
}
