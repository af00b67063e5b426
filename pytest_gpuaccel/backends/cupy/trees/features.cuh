// Which features a node tries. Within one task the draws are scikit-learn's own, so a tree that
// is a single task is the tree that scikit-learn grows from the same seed.
constexpr unsigned RANDOM_MAX = 0x7fffffff;

// Marsaglia's xorshift, cut to 31 bits.
DEVICE unsigned next_random(unsigned& state) {
  state += !state;
  state ^= state << 13;
  state ^= state >> 17;
  state ^= state << 5;
  return state & RANDOM_MAX;
}

// Scrambled, or a child's draws would be its sibling's, one step on.
DEVICE unsigned child_seed(unsigned& state) {
  const unsigned mixed = next_random(state) * 0x9e3779b1u;
  return (mixed ^ mixed >> 15) * 0x85ebca6bu;
}

struct Trial {
  int feature;
  unsigned draw;
  bool missing_left;
};

struct Survey {
  bool varies, has_missing;
};

// No sparse value is missing.
DEVICE bool varies_in(const Column& column, const Rows& rows, float tolerance) {
  float low = 0, high = 0;
  for (int first = 0; first < column.stored.size; first += WARP) {
    const float value = column.place(rows, first + LANE) < 0 ? 0 : column.stored.values[first + LANE];
    if (__any_sync(ALL_LANES, fabsf(value) > tolerance)) return true;
    low = fminf(low, value), high = fmaxf(high, value);
  }
  return warp_max(high) > warp_min(low) + tolerance;
}

// By one warp, which reads no further than it must.
DEVICE Survey survey(const Problem& problem, const Rows& rows, int feature) {
  if (is_surely_zero(rows, feature)) return {false, false};
  const Column column(problem, rows, feature);
  if (column.is_short) return {varies_in(column, rows, problem.tolerance), false};
  const bool seek_missing = RANDOM_SPLITS && problem.has_missing;  // it then takes another draw
  float low = INFINITE, high = -INFINITE;
  bool missing = false;
  const float reference = problem.value(rows.entries[0].row, feature);
  for (int first = 0; first < rows.size; first += WARP) {
    const float value = problem.value(rows.entries[min(first + LANE, rows.size - 1)].row, feature);
    low = fminf(low, value), high = fmaxf(high, value), missing |= isnan(value);
    const bool differs = value > reference + problem.tolerance ||
                         reference > value + problem.tolerance || isnan(value) != isnan(reference);
    if (!seek_missing && __any_sync(ALL_LANES, differs)) return {true, false};
  }
  low = warp_min(low), high = warp_max(high), missing = __any_sync(ALL_LANES, missing);
  return {low <= high && (missing || high > low + problem.tolerance), missing};
}

// A shuffle without replacement, by one warp. `order` runs: constants known from the ancestors,
// constants found here, features not yet drawn, features tried.
struct FeatureDraw {
  int* order;
  int known, end;
  int redrawn = 0, found = 0, visited = 0;

  DEVICE void swap(int a, int b) const {
    __syncwarp();
    if (LANE == 0) {
      const int kept = order[a];
      order[a] = order[b], order[b] = kept;
    }
    __syncwarp();
  }

  // Draws until there is a trial for each warp, or no more are due. Returns how many there are.
  DEVICE int next_trials(
      const Problem& problem, const Rows& rows, int due, bool large, unsigned& random, Trial* trials) {
    int listed = 0;
    // Constants use up what is due too, but one feature that varies is always tried.
    while (listed < WARPS && end > known + found &&
           (visited < due || visited <= found + redrawn)) {
      ++visited;
      int place = redrawn + next_random(random) % (end - found - redrawn);
      if (place < known) {
        ++redrawn;  // which of them it was makes no difference
        continue;
      }
      place += found;
      const int feature = order[place];
      // In a large node it is quicker to try a constant, beside the others, than to prove it one.
      const Survey seen = large ? Survey{true, true} : survey(problem, rows, feature);
      if (!seen.varies) {
        swap(place, known + found++);
        continue;
      }
      swap(place, --end);
      const unsigned draw = RANDOM_SPLITS || large ? next_random(random) : 0;
      const bool missing_left = RANDOM_SPLITS && seen.has_missing && next_random(random) % 2;
      if (LANE == 0) trials[listed] = {feature, draw, missing_left};
      ++listed;
    }
    return listed;
  }
};
