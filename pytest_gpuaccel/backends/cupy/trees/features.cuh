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

struct FeatureSampler {
  int* order;
  Trial* trials;
  RandomStream* stream;
  unsigned position;  // in the stream; warp 0 alone keeps it

  // By warp 0. Returns how many trials it listed, and adds the constants that it found to `head`.
  DEVICE int draw(const Problem& problem, const Rows& rows, bool is_noted, int& head) {
    __shared__ int offsets[WARP];  // from the head, when each pick's turn comes
    int end = problem.features, known_left = head, due = problem.max_features;
    // The picks assume that each draw spends as many random numbers as the last one did.
    int stride = RANDOM_SPLITS ? VARIES : 1;
    Variation settled = UNDECIDED;  // of the next feature
    // Constants use up what is due too, but one feature that varies is always tried.
    while (head < end && (due > 0 || end == problem.features)) {
      const int pick = stream->at(position + LANE * stride) % (unsigned)max(known_left + end - head - LANE, 1);
      // Each known constant that is drawn leaves one fewer. A round settles at least one more lane.
      unsigned known = known_left ? __ballot_sync(ALL_LANES, pick < known_left) : 0, assumed = 0;
      while (known != assumed) assumed = known, known = __ballot_sync(ALL_LANES, pick < known_left - __popc(known & LOWER_LANES));
      offsets[LANE] = pick - known_left + __popc(known & LOWER_LANES);
      __syncwarp();

      // How many of the picks hold, and what the last of them spent.
      int steps = end < problem.features ? min(WARP, due) : WARP, spent = stride, undecided = -1;
      if (stride > 1 && known) steps = min(steps, __ffs(known));
      for (unsigned left = LANE == 0 ? ~known : 0; left; left &= left - 1) {
        const int step = __ffs(left) - 1;
        if (step >= steps) break;
        const int place = head + offsets[step], word = order[place], feature = word >> VARIATION_BITS;
        const int head_word = order[head], last_word = order[end - 1];
        Variation variation = settled ? settled : is_noted ? Variation(word & ((1 << VARIATION_BITS) - 1)) : UNDECIDED;
        if (!variation && is_surely_zero(rows, feature)) variation = CONSTANT;
        if (!variation) {
          undecided = feature, steps = step;
          break;
        }
        settled = UNDECIDED;
        order[place] = variation == CONSTANT ? head_word : last_word;
        order[variation == CONSTANT ? head++ : --end] = word;
        if (variation != CONSTANT) {
          trials[problem.features - 1 - end] = trial_of(problem, feature, variation, position + step * stride);
          steps = min(steps, max(step + 1, due));
        }
        if (RANDOM_SPLITS) spent = variation;
        if (head == end || spent != stride) steps = step + 1;
      }
      __syncwarp();
      head = __shfl_sync(ALL_LANES, head, 0), end = __shfl_sync(ALL_LANES, end, 0);
      steps = __shfl_sync(ALL_LANES, steps, 0), undecided = __shfl_sync(ALL_LANES, undecided, 0);
      if (steps) {
        if (RANDOM_SPLITS) spent = known >> (steps - 1) & 1 ? 1 : __shfl_sync(ALL_LANES, spent, 0);
        stream->use_up(position, (steps - 1) * stride + spent);
        known_left -= __popc(known << (WARP - steps)), due -= steps, stride = spent;
      }
      settled = undecided < 0 ? UNDECIDED : variation_of<WARP>(problem, rows, undecided);
    }
    return problem.features - end;
  }

  // `picked_at` is the position of the number that picked the feature.
  DEVICE Trial trial_of(const Problem& problem, int feature, Variation variation, unsigned picked_at) const {
    if (!RANDOM_SPLITS) return {feature};
    const unsigned first = stream->at(picked_at + 1), second = stream->at(picked_at + 2);
    if (variation != VARIES_WITH_MISSING) return {feature, first};
    return problem.draws_side_first ? Trial{feature, second, first % 2} : Trial{feature, first, second % 2};
  }
};
