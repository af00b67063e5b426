// Which features a node tries. These are scikit-learn's own draws: a Fisher-Yates shuffle of the
// tree's feature order, which each node takes over from the last. The order runs: constants known
// from the ancestors, constants found here, features not yet drawn, features to try.
// Each draw picks among one fewer than the last, so a warp works out 32 picks at once. One thread
// then makes the swaps, for the picks that fell on no known constant.

struct Trial {
  int feature;
  unsigned draw : 31, missing_left : 1;  // for a random split
  double upper_bound;                    // on its score; see score_bounds.cuh
};
static_assert(sizeof(Trial) == 16, "see growth.py");

// The part of the order that is not yet drawn, and not known to be constant.
struct Undrawn {
  int head, end;
};

// What one thread made of a warp's picks.
struct Swaps {
  int made;
  Variation last;  // of the last feature that it met, which it left in place if that is undecided
  int feature;
};

struct FeatureSampler {
  int* order;
  Trial* trials;
  RandomStream* stream;
  unsigned position;  // in the stream; warp 0 alone keeps it

  // By one thread, so every instruction here counts. `offsets` are from the head, as it is at each
  // turn. It stops after a draw that spends other than `stride` numbers, as later picks are then void.
  DEVICE Swaps swap(const Rows& rows, const int* offsets, int picks, int stride, bool is_noted, Variation settled, Undrawn& undrawn) const {
    const int noted_bits = is_noted ? (1 << VARIATION_BITS) - 1 : 0;
    int made = 0, word = 0, variation = stride;
    for (int offset = offsets[0]; made < picks && (!RANDOM_SPLITS || variation == stride); offset = offsets[++made]) {
      int* picked = order + (undrawn.head + offset);
      word = *picked, variation = word & noted_bits;
      if (!variation) {
        variation = !made && settled ? settled : is_surely_zero(rows, word >> VARIATION_BITS) ? CONSTANT : UNDECIDED;
        if (!variation) break;
      }
      int* slot = order + (variation == CONSTANT ? undrawn.head++ : --undrawn.end);
      *picked = *slot, *slot = word;
    }
    return {made, Variation(variation), word >> VARIATION_BITS};
  }

  // By warp 0. Returns how many trials it listed, and adds the constants that it found to `constants`.
  DEVICE int draw(const Problem& problem, const Rows& rows, bool is_noted, int& constants) {
    __shared__ int offsets[WARP + 1];
    Undrawn undrawn{constants, problem.features};
    int known_left = constants, due = problem.max_features;
    // The picks assume that each draw spends as many random numbers as the last one did.
    int stride = RANDOM_SPLITS ? VARIES : 1;
    Variation settled = UNDECIDED;  // of the next feature
    // Constants use up what is due too, but one feature that varies is always tried.
    while (undrawn.head < undrawn.end && (due > 0 || undrawn.end == problem.features)) {
      const int unknown_left = undrawn.end - undrawn.head, end_before = undrawn.end;
      const int pick = stream->at(position + LANE * stride) % (unsigned)max(known_left + unknown_left - LANE, 1);
      // Each known constant that is drawn leaves one fewer. A round settles at least one more lane.
      unsigned known = known_left ? __ballot_sync(ALL_LANES, pick < known_left - LANE) : 0;
      for (unsigned assumed = known_left ? ALL_LANES : 0; known != assumed;)
        assumed = known, known = __ballot_sync(ALL_LANES, pick < known_left - __popc(known & LOWER_LANES));

      // How many of the picks hold, and how many numbers the last of them spends.
      int steps = due > 0 ? min(due, WARP) : ~known ? __ffs(~known) : WARP, spent = 1;
      if (stride > 1 && known) steps = min(steps, __ffs(known));
      if (const int picks = min(__popc(~known << (WARP - steps)), unknown_left)) {
        const int turn = known >> LANE & 1 ? -1 : __popc(~known & LOWER_LANES);
        const auto step_of = [&](int wanted) { return __ffs(__ballot_sync(ALL_LANES, turn == wanted)) - 1; };
        if (turn >= 0) offsets[turn] = pick - known_left + __popc(known & LOWER_LANES);
        __syncwarp();
        Swaps swaps{};
        if (LANE == 0) swaps = swap(rows, offsets, picks, stride, is_noted, settled, undrawn);
        __syncwarp();
        const int made = __shfl_sync(ALL_LANES, swaps.made, 0), last = __shfl_sync(ALL_LANES, (int)swaps.last, 0);
        undrawn = {__shfl_sync(ALL_LANES, undrawn.head, 0), __shfl_sync(ALL_LANES, undrawn.end, 0)};
        settled = last ? UNDECIDED : variation_of<WARP>(problem, rows, __shfl_sync(ALL_LANES, swaps.feature, 0));
        if (!last) steps = step_of(made);
        else if (made == unknown_left || (RANDOM_SPLITS && last != stride)) steps = step_of(made - 1) + 1;
        if (!steps) continue;
        if (RANDOM_SPLITS && !(known >> (steps - 1) & 1)) spent = last ? last : stride;

        // With random splits, the features that vary are those of the first steps, or of the last one.
        const int step = stride > 1 ? LANE : steps - 1;
        list_trials(problem, end_before, end_before - undrawn.end, position + step * stride, step == steps - 1 ? spent : stride);
      }
      stream->use_up(position, (steps - 1) * stride + spent);
      known_left -= __popc(known << (WARP - steps)), due -= steps, stride = spent;
    }
    constants = undrawn.head;
    return problem.features - undrawn.end;
  }

  // A lane lists one of the features before `end`, which the number at `picked_at` picked.
  DEVICE void list_trials(const Problem& problem, int end, int listed, unsigned picked_at, int variation) const {
    if (LANE < listed) {
      const int feature = order[end - 1 - LANE] >> VARIATION_BITS;
      const unsigned first = stream->at(picked_at + 1), second = stream->at(picked_at + 2);
      Trial trial{feature};
      if (RANDOM_SPLITS && variation != VARIES_WITH_MISSING) trial = {feature, first};
      else if (RANDOM_SPLITS) trial = problem.draws_side_first ? Trial{feature, second, first % 2} : Trial{feature, first, second % 2};
      trials[problem.features - end + LANE] = trial;
    }
    __syncwarp();
  }
};
