// Spreads one node's features over many blocks. A block that builds a tree publishes a search in
// parts. Blocks with no tree claim parts, and so does the one that published them. So a block only
// ever waits for one that is running, however few blocks the GPU holds at once.
#pragma once
#include "device/prelude.cuh"
#include "columns.cuh"
#include "criteria.cuh"
#include "score_bounds.cuh"
#include "scratch.cuh"
#include "search.cuh"
#include "thread_group.cuh"

constexpr int MAX_PARTS = BLOCK_THREADS;
// A released tree needs no more work in this launch, and an unfinished one needs another launch.
// The host sets INTERRUPTED on Ctrl-C, while the kernel runs.
enum Counter { STARTED_TREES, RELEASED_TREES, STARTED_BLOCKS, UNFINISHED_TREES, INTERRUPTED };

struct PublishedSearch {
  SplitSearch search;
  int n_parts, n_finished;
  Split best[MAX_PARTS];
};
static_assert(sizeof(PublishedSearch) == 88 + 40 * MAX_PARTS, "see growth.py");

struct WorkItem {
  int tree, part;  // a negative part means no work
};

DEVICE void back_off() {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700
  __nanosleep(100);
#endif
}

struct WorkQueue {
  int n_trees;
  int* counters;
  int* unclaimed;  // for each tree
  PublishedSearch* published;

  DEVICE int read(Counter counter) const { return ((volatile int*)counters)[counter]; }

  // The whole block calls this.
  DEVICE int blocks_per_tree() const {
    return broadcast(
        threadIdx.x ? 0 : max(read(STARTED_BLOCKS) / (n_trees - read(RELEASED_TREES)), 1));
  }

  // Publishing takes a few microseconds, so a short search stays in one part.
  DEVICE int parts_for(const SplitSearch& search) const {
    const bool is_large = search.node.size > WARP_KEYS;
    const int per_round = search.fits_thread(search.node.size)
                              ? BLOCK_THREADS
                              : (is_large ? 1 : WARPS) * (SKIPS_ZEROS ? WARPS : 1);
    const int rounds = (search.n_candidates + per_round - 1) / per_round;
    if (rounds < (is_large ? 2 : 4)) return 1;
    const int blocks = blocks_per_tree();
    return blocks == 1 ? 1 : min(min(rounds, MAX_PARTS), blocks * (is_large ? 4 : 1));
  }

  // A barrier must come first, so that the fence covers what all threads wrote.
  DEVICE void publish(int tree, const SplitSearch& search, int n_parts) const {
    if (threadIdx.x) return;
    published[tree].search = search;
    published[tree].n_parts = n_parts;
    published[tree].n_finished = 0;
    __threadfence();
    ((volatile int*)unclaimed)[tree] = n_parts;
  }

  // The block claims a part of that tree's search, if any is left. For a negative tree, it waits
  // for a part of any search, until all the trees are released.
  DEVICE WorkItem claim(int tree) const {
    WorkItem claim{tree, -1};
    if (tree >= 0 && threadIdx.x == 0) claim.part = atomicAdd(unclaimed + tree, -1) - 1;
    if (tree < 0 && WARP_ID == 0) claim = wait_for_part();
    if (tree < 0 && threadIdx.x == 0) __threadfence();
    return broadcast(claim);
  }

  // A warp runs this. Blocks begin at different trees, so that they seldom reach for the same part.
  DEVICE WorkItem wait_for_part() const {
    for (;; back_off()) {
      for (int first = 0; first < n_trees; first += WARP_SIZE) {
        const int tree = (blockIdx.x + first + LANE) % n_trees;
        const unsigned open = __ballot_sync(FULL_MASK, ((volatile int*)unclaimed)[tree] > 0);
        if (!open) continue;
        const int chosen = __shfl_sync(FULL_MASK, tree, __ffs(open) - 1);
        const int part =
            __shfl_sync(FULL_MASK, LANE ? 0 : atomicAdd(unclaimed + chosen, -1) - 1, 0);
        if (part >= 0) return {chosen, part};
      }
      if (__any_sync(FULL_MASK, read(RELEASED_TREES) == n_trees || read(INTERRUPTED))) {
        return {-1, -1};
      }
    }
  }

  DEVICE void report(WorkItem claim, const Split& best) const {
    if (threadIdx.x) return;
    published[claim.tree].best[claim.part] = best;
    __threadfence();
    atomicAdd(&published[claim.tree].n_finished, 1);
  }

  DEVICE Split best_of_parts(int tree, int n_parts) const {
    if (threadIdx.x == 0) {
      while (*(volatile int*)&published[tree].n_finished < n_parts) back_off();
      __threadfence();
    }
    __syncthreads();
    return best_in_block((int)threadIdx.x < n_parts ? published[tree].best[threadIdx.x] : NO_SPLIT);
  }

  // The block runs that tree's search, or for a negative tree, parts of other blocks' searches.
  // One function does both so that the long `search_part` is compiled once.
  DEVICE Split
  run(const Problem& problem, const BlockScratch& scratch, int tree, SplitSearch search) const {
    const int n_own_parts = tree < 0 ? 0 : parts_for(search);
    if (n_own_parts > 1) publish(tree, search, n_own_parts);
    for (WorkItem part{tree, 0};;) {
      int n_parts = n_own_parts;
      if (n_own_parts != 1 && (part = claim(tree)).part < 0) break;
      if (tree < 0) {
        search = published[part.tree].search;
        n_parts = published[part.tree].n_parts;
      }
      const Split best =
          HAS_SCORE_BOUNDS && search.stage == BOUND_SCORES
              ? bound_part(problem, search, part.part, n_parts, counters + INTERRUPTED)
              : search_part(problem, search, scratch, part.part, n_parts, counters + INTERRUPTED);
      if (n_own_parts == 1) return best;
      report(part, best);
    }
    return tree < 0 ? NO_SPLIT : best_of_parts(tree, n_own_parts);
  }

  // Calls `run` for each stage. Bounds save nothing where there is a block to sort each feature.
  DEVICE Split find_split(
      const Problem& problem, const BlockScratch& scratch, int tree, SplitSearch search) const {
    if (tree >= 0 && can_bound_scores(problem, search.node) &&
        search.n_candidates > blocks_per_tree()) {
      search.stage = BOUND_SCORES;
    }
    for (Split best = NO_SPLIT;; __syncthreads()) {
      const Split found = run(problem, scratch, tree, search);
      if (!HAS_SCORE_BOUNDS || search.stage == SORT_ALL) return found;
      if (search.stage == BOUND_SCORES) {
        search.stage = SORT_WITHIN_BOUNDS;
        search.bound_above = found.score;
        search.bound_up_to = INF;
        continue;
      }
      if (best.is_worse_than(found.score, found.order)) best = found;
      if (best.score >= search.bound_above) return best;
      // The estimate was not reached, so features with lower bounds can win after all.
      search.bound_up_to = search.bound_above;
      search.bound_above = best.score;
    }
  }
};
