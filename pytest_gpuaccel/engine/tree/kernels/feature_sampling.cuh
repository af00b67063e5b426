// Draws a node's candidate features with scikit-learn's own Fisher-Yates shuffle.
// Each draw chooses among one fewer than the last, so many are computed at once. A draw that falls
// on a known constant feature only counts towards `max_features`. The others are picks, whose swaps
// shuffle.cuh carries out.
#pragma once
#include "device/prelude.cuh"
#include "constant_features.cuh"
#include "criteria.cuh"
#include "random_stream.cuh"
#include "scratch.cuh"
#include "shuffle.cuh"
#include "thread_group.cuh"

struct CandidateFeature {
  int feature;
  unsigned draw : 31, missing_go_to_left : 1;  // for a random split
  double upper_bound;                          // on its score; see score_bounds.cuh
};
static_assert(sizeof(CandidateFeature) == 16, "see growth.py");

struct FeatureSampler {
  const Problem& problem;
  const NodeSamples& node;
  CheckedFeatures checked;
  Shuffle shuffle;
  CandidateFeature* candidates;
  RandomStream& stream;
  unsigned rng_offset;  // in the stream
  int n_known_undrawn;  // known constants not yet drawn
  int n_draws_left;

  DEVICE int n_candidates() const { return problem.n_features - shuffle.end; }

  // The block draws while thousands of known constants remain, as deep in a tree on sparse data.
  DEVICE void draw_by_block() {
    constexpr int ITEMS = 4, STEPS = ITEMS * BLOCK_THREADS, COUNT_BITS = 16;
    static_assert(RandomStream::RING == BLOCK_THREADS, "a thread follows one state round the ring");
    int* picks = (int*)shared_words();
    while (n_known_undrawn >= STEPS && n_draws_left >= STEPS && shuffle.undrawn()) {
      // A draw is a pick if it reaches past the known constants that are left. They would be
      // `n_known_undrawn - step`, but for the picks before it.
      int past_known[ITEMS], picks_before[ITEMS] = {}, n_picks;
      unsigned state = stream.state(rng_offset + threadIdx.x);
#pragma unroll
      for (int j = 0; j < ITEMS; ++j, state = stream.jump(state)) {
        const int known = n_known_undrawn - j * BLOCK_THREADS - threadIdx.x;
        past_known[j] = (state & RANDOM_MAX) % (unsigned)(known + shuffle.undrawn()) - known;
      }
      for (bool has_changed = true; has_changed;) {
        int64 flags = 0, totals;
#pragma unroll
        for (int j = 0; j < ITEMS; ++j)
          flags |= (int64)(past_known[j] >= picks_before[j]) << COUNT_BITS * j;
        const int64 before = ThreadGroup<BLOCK_THREADS>::scan(flags, totals);
        has_changed = false;
        n_picks = 0;
#pragma unroll
        for (int j = 0; j < ITEMS; ++j) {
          picks_before[j] = n_picks + (unsigned short)(before >> COUNT_BITS * j);
          n_picks += (unsigned short)(totals >> COUNT_BITS * j);
          has_changed |= (past_known[j] >= picks_before[j]) != (flags >> COUNT_BITS * j & 1);
        }
        has_changed = ThreadGroup<BLOCK_THREADS>::any(has_changed);
      }
      // The draws end with the last feature, somewhere in these steps.
      if (n_picks >= shuffle.undrawn()) return;
#pragma unroll
      for (int j = 0; j < ITEMS; ++j)
        if (past_known[j] >= picks_before[j])
          picks[picks_before[j]] = past_known[j] - picks_before[j];
      stream.state(rng_offset + threadIdx.x) = state;
      __syncthreads();
      const int end_before = shuffle.end;
      int word = 0;
      if (threadIdx.x == 0) {
        shuffle.swap_serially(node, picks, 0, n_picks, VARIES, checked, UNKNOWN, word);
      }
      shuffle = broadcast(shuffle);
      for (int i = end_before - 1 - threadIdx.x; i >= shuffle.end; i -= BLOCK_THREADS)
        add_candidate(i, 0, VARIES);
      rng_offset += STEPS;
      n_draws_left -= STEPS;
      n_known_undrawn -= STEPS - n_picks;
    }
  }

  // One warp makes the remaining draws. Constant features count towards `max_features` too, but
  // one feature that varies is always tried.
  DEVICE void draw_by_warp() {
    __shared__ int picks[WARP_SIZE + 1];
    // The steps assume that each draw spends as many random numbers as the last one did.
    int stride = RANDOM_SPLITS ? VARIES : 1;
    FeatureStatus resolved = UNKNOWN;
    for (bool all_varied = true; shuffle.undrawn() && (n_draws_left > 0 || !n_candidates());) {
      const Shuffle before = shuffle;
      const int drawn = stream.at(rng_offset + LANE * stride) %
                        (unsigned)max(n_known_undrawn + before.undrawn() - LANE, 1);
      // Each known constant that is drawn leaves one fewer. A round settles at least one more lane.
      unsigned known =
          n_known_undrawn ? __ballot_sync(FULL_MASK, drawn < n_known_undrawn - LANE) : 0;
      for (unsigned assumed = n_known_undrawn ? FULL_MASK : 0; known != assumed;) {
        assumed = known;
        known = __ballot_sync(FULL_MASK, drawn < n_known_undrawn - __popc(known & LOWER_LANES));
      }

      // How many of the steps hold, and how many numbers the last of them spends.
      int steps = n_draws_left > 0 ? min(n_draws_left, WARP_SIZE)
                  : ~known         ? __ffs(~known)
                                   : WARP_SIZE;
      int spent = 1;
      if (stride > 1 && known) steps = min(steps, __ffs(known));
      if (const int n_picks = min(__popc(~known << (WARP_SIZE - steps)), before.undrawn())) {
        const int pick_index = known >> LANE & 1 ? -1 : __popc(~known & LOWER_LANES);
        const auto step_of = [&](int wanted) {
          return __ffs(__ballot_sync(FULL_MASK, pick_index == wanted)) - 1;
        };
        if (pick_index >= 0) {
          picks[pick_index] = drawn - n_known_undrawn + __popc(known & LOWER_LANES);
        }
        __syncwarp();
        int word = RANDOM_SPLITS ? stride : VARIES, n_done = 0;
        if (checked && all_varied && word != CONSTANT) {
          n_done = shuffle.swap_in_parallel(picks, n_picks, word);
        }
        if (n_done < n_picks) {
          if (LANE == 0) {
            n_done =
                shuffle.swap_serially(node, picks, n_done, n_picks, word, checked, resolved, word);
          }
          __syncwarp();
          n_done = __shfl_sync(FULL_MASK, n_done, 0);
          word = __shfl_sync(FULL_MASK, word, 0);
          shuffle.head = __shfl_sync(FULL_MASK, shuffle.head, 0);
          shuffle.end = __shfl_sync(FULL_MASK, shuffle.end, 0);
        }
        const int last = word & STATUS_MASK;
        all_varied = last && shuffle.head == before.head;
        resolved = last ? UNKNOWN : feature_status<WARP_SIZE>(problem, node, word >> STATUS_BITS);
        if (!last) {
          steps = step_of(n_done);
        } else if (!shuffle.undrawn() || (RANDOM_SPLITS && last != stride)) {
          steps = step_of(n_done - 1) + 1;
        }
        if (!steps) continue;
        if (RANDOM_SPLITS && !(known >> (steps - 1) & 1)) spent = last ? last : stride;

        // With random splits, the features that vary are those of the first steps or the last.
        const int step = stride > 1 ? LANE : steps - 1;
        if (LANE < before.end - shuffle.end) {
          add_candidate(
              before.end - 1 - LANE, rng_offset + step * stride,
              step == steps - 1 ? spent : stride);
        }
        __syncwarp();
      }
      stream.consume(rng_offset, (steps - 1) * stride + spent);
      n_known_undrawn -= __popc(known << (WARP_SIZE - steps));
      n_draws_left -= steps;
      stride = spent;
    }
  }

  // Records the feature at `position` in the order, which the number at offset `drawn_at` picked.
  DEVICE void add_candidate(int position, unsigned drawn_at, int status) const {
    CandidateFeature candidate{shuffle.order[position] >> STATUS_BITS};
    if (RANDOM_SPLITS) {
      const unsigned first = stream.at(drawn_at + 1), second = stream.at(drawn_at + 2);
      const bool side_first = status == VARIES_WITH_MISSING && problem.draws_missing_side_first;
      candidate.draw = side_first ? second : first;
      candidate.missing_go_to_left = (side_first ? first : second) % 2;
    }
    candidates[problem.n_features - 1 - position] = candidate;
  }
};
