// Which features a node tries. These are scikit-learn's own draws, a Fisher-Yates shuffle.
// Each draw chooses among one fewer than the last, so many are worked out at once. Those that fall
// on a known constant only use up a turn; the others are picks, which shuffle.cuh carries out.
#pragma once
#include "device/prelude.cuh"

struct Trial {
  int feature;
  unsigned draw : 31, missing_left : 1;  // for a random split
  double upper_bound;                    // on its score; see score_bounds.cuh
};
static_assert(sizeof(Trial) == 16, "see growth.py");

struct FeatureSampler {
  const Problem& problem;
  const Rows& rows;
  Noted noted;
  Shuffle shuffle;
  Trial* trials;
  RandomStream& stream;
  unsigned position;  // in the stream
  int known_left;     // known constants not yet drawn
  int due;            // draws

  DEVICE int trial_count() const { return problem.features - shuffle.end; }

  // By the block, while thousands of known constants remain, as deep in a tree on sparse data.
  DEVICE void draw_by_block() {
    constexpr int AT_ONCE = 4, STEPS = AT_ONCE * BLOCK_THREADS, COUNT_BITS = 16;
    static_assert(RandomStream::RING == BLOCK_THREADS, "a thread follows one state round the ring");
    int* picks = (int*)shared_words();
    while (known_left >= STEPS && due >= STEPS && shuffle.undrawn()) {
      // A draw is a pick if it reaches past the known constants that are left. They would be
      // `known_left - step`, but for the picks before it.
      int past_known[AT_ONCE], picks_before[AT_ONCE] = {}, pick_count;
      unsigned state = stream.state(position + threadIdx.x);
#pragma unroll
      for (int j = 0; j < AT_ONCE; ++j, state = stream.leap(state)) {
        const int known = known_left - j * BLOCK_THREADS - threadIdx.x;
        past_known[j] = (state & RANDOM_MAX) % (unsigned)(known + shuffle.undrawn()) - known;
      }
      for (bool has_changed = true; has_changed;) {
        int64 flags = 0, totals;
#pragma unroll
        for (int j = 0; j < AT_ONCE; ++j)
          flags |= (int64)(past_known[j] >= picks_before[j]) << COUNT_BITS * j;
        const int64 before = Team<BLOCK_THREADS>::scan(flags, totals);
        has_changed = false, pick_count = 0;
#pragma unroll
        for (int j = 0; j < AT_ONCE; ++j) {
          picks_before[j] = pick_count + (unsigned short)(before >> COUNT_BITS * j);
          pick_count += (unsigned short)(totals >> COUNT_BITS * j);
          has_changed |= (past_known[j] >= picks_before[j]) != (flags >> COUNT_BITS * j & 1);
        }
        has_changed = Team<BLOCK_THREADS>::any(has_changed);
      }
      // The draws end with the last feature, somewhere in these steps.
      if (pick_count >= shuffle.undrawn()) return;
#pragma unroll
      for (int j = 0; j < AT_ONCE; ++j)
        if (past_known[j] >= picks_before[j])
          picks[picks_before[j]] = past_known[j] - picks_before[j];
      stream.state(position + threadIdx.x) = state;
      __syncthreads();
      const int end_before = shuffle.end;
      int word = 0;
      if (threadIdx.x == 0)
        shuffle.swap_in_turn(rows, picks, 0, pick_count, VARIES, noted, UNDECIDED, word);
      shuffle = broadcast(shuffle);
      for (int i = end_before - 1 - threadIdx.x; i >= shuffle.end; i -= BLOCK_THREADS)
        list_trial(i, 0, VARIES);
      position += STEPS, due -= STEPS, known_left -= STEPS - pick_count;
    }
  }

  // By one warp, to the end. Constants use up what is due too, but one feature that varies is
  // always tried.
  DEVICE void draw_by_warp() {
    __shared__ int picks[WARP_SIZE + 1];
    // The steps assume that each draw spends as many random numbers as the last one did.
    int stride = RANDOM_SPLITS ? VARIES : 1;
    Variation settled = UNDECIDED;
    for (bool all_varied = true; shuffle.undrawn() && (due > 0 || !trial_count());) {
      const Shuffle before = shuffle;
      const int drawn = stream.at(position + LANE * stride) %
                        (unsigned)max(known_left + before.undrawn() - LANE, 1);
      // Each known constant that is drawn leaves one fewer. A round settles at least one more lane.
      unsigned known = known_left ? __ballot_sync(FULL_MASK, drawn < known_left - LANE) : 0;
      for (unsigned assumed = known_left ? FULL_MASK : 0; known != assumed;)
        assumed = known,
        known = __ballot_sync(FULL_MASK, drawn < known_left - __popc(known & LOWER_LANES));

      // How many of the steps hold, and how many numbers the last of them spends.
      int steps = due > 0 ? min(due, WARP_SIZE) : ~known ? __ffs(~known) : WARP_SIZE, spent = 1;
      if (stride > 1 && known) steps = min(steps, __ffs(known));
      if (const int pick_count = min(__popc(~known << (WARP_SIZE - steps)), before.undrawn())) {
        const int turn = known >> LANE & 1 ? -1 : __popc(~known & LOWER_LANES);
        const auto step_of = [&](int wanted) {
          return __ffs(__ballot_sync(FULL_MASK, turn == wanted)) - 1;
        };
        if (turn >= 0) picks[turn] = drawn - known_left + __popc(known & LOWER_LANES);
        __syncwarp();
        int word = RANDOM_SPLITS ? stride : VARIES, made = 0;
        if (noted && all_varied && word != CONSTANT)
          made = shuffle.swap_at_once(picks, pick_count, word);
        if (made < pick_count) {
          if (LANE == 0)
            made = shuffle.swap_in_turn(rows, picks, made, pick_count, word, noted, settled, word);
          __syncwarp();
          made = __shfl_sync(FULL_MASK, made, 0), word = __shfl_sync(FULL_MASK, word, 0);
          shuffle.head = __shfl_sync(FULL_MASK, shuffle.head, 0),
          shuffle.end = __shfl_sync(FULL_MASK, shuffle.end, 0);
        }
        const int last = word & VARIATION_MASK;
        all_varied = last && shuffle.head == before.head;
        settled = last ? UNDECIDED : variation_of<WARP_SIZE>(problem, rows, word >> VARIATION_BITS);
        if (!last)
          steps = step_of(made);
        else if (!shuffle.undrawn() || (RANDOM_SPLITS && last != stride))
          steps = step_of(made - 1) + 1;
        if (!steps) continue;
        if (RANDOM_SPLITS && !(known >> (steps - 1) & 1)) spent = last ? last : stride;

        // With random splits, the features that vary are those of the first steps, or of the last
        // one.
        const int step = stride > 1 ? LANE : steps - 1;
        if (LANE < before.end - shuffle.end)
          list_trial(
              before.end - 1 - LANE, position + step * stride, step == steps - 1 ? spent : stride);
        __syncwarp();
      }
      stream.use_up(position, (steps - 1) * stride + spent);
      known_left -= __popc(known << (WARP_SIZE - steps)), due -= steps, stride = spent;
    }
  }

  // Of the feature at that place in the order, which the number at `drawn_at` picked.
  DEVICE void list_trial(int place, unsigned drawn_at, int variation) const {
    Trial trial{shuffle.order[place] >> VARIATION_BITS};
    if (RANDOM_SPLITS) {
      const unsigned first = stream.at(drawn_at + 1), second = stream.at(drawn_at + 2);
      const bool side_first = variation == VARIES_WITH_MISSING && problem.draws_side_first;
      trial.draw = side_first ? second : first,
      trial.missing_left = (side_first ? first : second) % 2;
    }
    trials[problem.features - 1 - place] = trial;
  }
};
