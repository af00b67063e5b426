// Spreads one node's features over many blocks. A block that grows a tree posts a search in parts.
// Blocks with no tree claim parts, and so does the one that posted them. So a block only ever waits
// for one that is running, however few blocks the GPU holds at once.
#pragma once
#include "device/prelude.cuh"

constexpr int MAX_PARTS = BLOCK_THREADS;
// The host sets the last on Ctrl-C, while the kernel runs.
enum Counter { STARTED_TREES, FINISHED_TREES, STARTED_BLOCKS, INTERRUPTED };

struct PostedSearch {
  SplitSearch search;
  int parts, finished;
  Split best[MAX_PARTS];
};
static_assert(sizeof(PostedSearch) == 88 + 40 * MAX_PARTS, "see growth.py");

struct Claim {
  int tree, part;  // a negative part is none
};

DEVICE void pause_briefly() {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700
  __nanosleep(100);
#endif
}

struct WorkQueue {
  int trees;
  int* counters;
  int* unclaimed;  // for each tree
  PostedSearch* posted;

  DEVICE int read(Counter counter) const { return ((volatile int*)counters)[counter]; }

  // By the block.
  DEVICE int blocks_per_tree() const {
    return broadcast(
        threadIdx.x ? 0 : max(read(STARTED_BLOCKS) / (trees - read(FINISHED_TREES)), 1));
  }

  // Posting takes a few microseconds, so a short search stays in one part.
  DEVICE int parts_for(const SplitSearch& search) const {
    const bool is_large = search.rows.size > WARP_KEYS;
    const int at_once = search.suits_threads(search.rows.size)
                            ? BLOCK_THREADS
                            : (is_large ? 1 : WARPS) * (SKIPS_ZEROS ? WARPS : 1);
    const int rounds = (search.trial_count + at_once - 1) / at_once;
    if (rounds < (is_large ? 2 : 4)) return 1;
    const int blocks = blocks_per_tree();
    return blocks == 1 ? 1 : min(min(rounds, MAX_PARTS), blocks * (is_large ? 4 : 1));
  }

  // A barrier must come first, so that the fence covers what all threads wrote.
  DEVICE void post(int tree, const SplitSearch& search, int parts) const {
    if (threadIdx.x) return;
    posted[tree].search = search, posted[tree].parts = parts, posted[tree].finished = 0;
    __threadfence();
    ((volatile int*)unclaimed)[tree] = parts;
  }

  // By the block: a part of that tree's search, if any is left; or for a negative tree, a part of
  // any search, until the trees are all grown.
  DEVICE Claim claim(int tree) const {
    Claim claim{tree, -1};
    if (tree >= 0 && threadIdx.x == 0) claim.part = atomicAdd(unclaimed + tree, -1) - 1;
    if (tree < 0 && WARP_ID == 0) claim = wait_for_part();
    if (tree < 0 && threadIdx.x == 0) __threadfence();
    return broadcast(claim);
  }

  // By a warp. Blocks begin at different trees, so that they seldom reach for the same part.
  DEVICE Claim wait_for_part() const {
    for (;; pause_briefly()) {
      for (int first = 0; first < trees; first += WARP_SIZE) {
        const int tree = (blockIdx.x + first + LANE) % trees;
        const unsigned open = __ballot_sync(FULL_MASK, ((volatile int*)unclaimed)[tree] > 0);
        if (!open) continue;
        const int chosen = __shfl_sync(FULL_MASK, tree, __ffs(open) - 1);
        const int part =
            __shfl_sync(FULL_MASK, LANE ? 0 : atomicAdd(unclaimed + chosen, -1) - 1, 0);
        if (part >= 0) return {chosen, part};
      }
      if (__any_sync(FULL_MASK, read(FINISHED_TREES) == trees || read(INTERRUPTED)))
        return {-1, -1};
    }
  }

  DEVICE void report(Claim claim, const Split& best) const {
    if (threadIdx.x) return;
    posted[claim.tree].best[claim.part] = best;
    __threadfence();
    atomicAdd(&posted[claim.tree].finished, 1);
  }

  DEVICE Split best_of_parts(int tree, int parts) const {
    if (threadIdx.x == 0) {
      while (*(volatile int*)&posted[tree].finished < parts) pause_briefly();
      __threadfence();
    }
    __syncthreads();
    return best_in_block((int)threadIdx.x < parts ? posted[tree].best[threadIdx.x] : NO_SPLIT);
  }

  // By the block: that tree's search; or for a negative tree, parts of other blocks' searches.
  // One function does both so that the long `search_part` is compiled once.
  DEVICE Split
  run(const Problem& problem, const BlockScratch& scratch, int tree, SplitSearch search) const {
    const int own_parts = tree < 0 ? 0 : parts_for(search);
    if (own_parts > 1) post(tree, search, own_parts);
    for (Claim part{tree, 0};;) {
      int parts = own_parts;
      if (own_parts != 1 && (part = claim(tree)).part < 0) break;
      if (tree < 0) search = posted[part.tree].search, parts = posted[part.tree].parts;
      const Split best =
          HAS_SCORE_BOUNDS && search.stage == BOUND_SCORES
              ? bound_part(problem, search, part.part, parts, counters + INTERRUPTED)
              : search_part(problem, search, scratch, part.part, parts, counters + INTERRUPTED);
      if (own_parts == 1) return best;
      report(part, best);
    }
    return tree < 0 ? NO_SPLIT : best_of_parts(tree, own_parts);
  }

  // As `run`, in stages. Bounds save nothing where there is a block to sort each feature.
  DEVICE Split find_split(
      const Problem& problem, const BlockScratch& scratch, int tree, SplitSearch search) const {
    if (tree >= 0 && can_bound_scores(problem, search.rows) &&
        search.trial_count > blocks_per_tree())
      search.stage = BOUND_SCORES;
    for (Split best = NO_SPLIT;; __syncthreads()) {
      const Split found = run(problem, scratch, tree, search);
      if (!HAS_SCORE_BOUNDS || search.stage == SORT_ALL) return found;
      if (search.stage == BOUND_SCORES) {
        search.stage = SORT_CONTENDERS, search.bound_above = found.score, search.bound_up_to = INF;
        continue;
      }
      if (best.loses_to(found.score, found.order)) best = found;
      if (best.score >= search.bound_above) return best;
      // The likely score was not reached, so features with lower bounds can win after all.
      search.bound_up_to = search.bound_above, search.bound_above = best.score;
    }
  }
};
