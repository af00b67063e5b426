// Splits from bins: for large nodes, with cuts taken from the node's own rows, and for random
// splits, which are exact with one cut. Sums are in fixed point, so any order gives the same.
constexpr int BINS = RANDOM_SPLITS ? 4 : 128, MISSING_BIN = BINS - 1;
// The cuts are one under the least of these rows' values, each of the values, and infinity.
constexpr int SAMPLED_ROWS = BINS - 3;

// A bin's words: its number of rows, for regression its weight, then each channel.
constexpr int FIRST_CHANNEL = CLASSIFIES ? 1 : 2;
DEVICE int histogram_words(const Problem& problem) {
  return BINS * (FIRST_CHANNEL + problem.channels());
}

struct Range {
  float low = INFINITE, high = -INFINITE;

  DEVICE void include(float value) { low = fminf(low, value), high = fmaxf(high, value); }
  DEVICE bool varies(bool with_missing) const { return with_missing ? low <= high : low < high; }
  DEVICE Range of_warp() const { return {warp_min(low), warp_max(high)}; }
};

struct Histogram {
  struct Item {
    int size;
    double weight;
    int bin;
  };
  const Problem& problem;
  unsigned long long* words;
  const float* cuts;
  bool in_shared_memory;
  // Powers of two, as large as the node's sums allow.
  double weight_scale, sum_scale;
  // For a random split: the side that missing values were given.
  bool missing_left = false;
  int present = BINS - 1, missing = 0;

  static DEVICE double scale_for(double most) { return ldexp(1.0, 61 - ilogb(fmax(most, 1e-280))); }

  DEVICE Histogram(const Problem& problem, const Rows& rows, const Bench& bench, bool in_shared_memory)
      : problem(problem), words(bench.words), cuts(bench.cuts), in_shared_memory(in_shared_memory),
        weight_scale(scale_for(rows.weight)), sum_scale(scale_for(rows.magnitude)) {}

  DEVICE unsigned long long* word(int index, int bin) const { return words + index * BINS + bin; }

  DEVICE void clear() const {
    __syncwarp();
    for (int i = LANE; i < histogram_words(problem); i += WARP) words[i] = 0;
    __syncwarp();
  }

  DEVICE void add(unsigned long long* target, double scaled) const {
    const unsigned long long amount = (count)scaled;
    if (!in_shared_memory) return (void)atomicAdd(target, amount);
    // Shared memory has only 32-bit additions of its own.
    const unsigned low = amount, before = low ? atomicAdd((unsigned*)target, low) : 0;
    atomicAdd((unsigned*)target + 1, (unsigned)(amount >> 32) + (before + low < before));
  }

  // Adds every `stride`-th row, a few at a time so that their reads overlap.
  DEVICE Range fill(const Rows& rows, int feature, int first, int stride) const {
    const Column column(problem, rows, feature);
    if (column.is_short) return fill_stored(rows, column, first, stride);
    constexpr int AT_ONCE = 4;
    Range range;
    for (int base = first; base < rows.size; base += AT_ONCE * stride) {
      Entry entries[AT_ONCE];
      float values[AT_ONCE];
      int bins[AT_ONCE] = {};
#pragma unroll
      for (int j = 0; j < AT_ONCE; ++j) entries[j] = rows.entries[min(base + j * stride, rows.size - 1)];
#pragma unroll
      for (int j = 0; j < AT_ONCE; ++j) values[j] = problem.value(entries[j].row, feature);
#pragma unroll
      for (int step = BINS / 2; step; step /= 2) {
#pragma unroll
        for (int j = 0; j < AT_ONCE; ++j) bins[j] += values[j] <= cuts[bins[j] + step - 1] ? 0 : step;
      }
#pragma unroll
      for (int j = 0; j < AT_ONCE; ++j) {
        range.include(values[j]);
        if (base + j * stride < rows.size) add_row(entries[j], bins[j]);
      }
    }
    return range;
  }

  // Leaves the zeros to `add_zeros`.
  DEVICE Range fill_stored(const Rows& rows, const Column& column, int first, int stride) const {
    Range range{0, 0};
    for (int i = first; i < column.stored.size; i += stride) {
      const int place = column.place(rows, i);
      if (place < 0) continue;
      range.include(column.stored.values[i]);
      add_row(rows.entries[place], bin_of(column.stored.values[i]));
    }
    return range;
  }

  DEVICE int bin_of(float value) const {
    int bin = 0;
    for (int step = BINS / 2; step; step /= 2) bin += value <= cuts[bin + step - 1] ? 0 : step;
    return bin;
  }

  DEVICE count over_bins(int index) const {
    count sum = 0;
    for (int bin = LANE; bin < BINS; bin += WARP) sum += read(index, bin);
    return warp_sum(sum);
  }

  // By one warp. The rows that are in no bin yet are zeros.
  DEVICE void add_zeros(const Rows& rows) const {
    const count zeros = rows.size - over_bins(0);
    if (!zeros) return;
    const int bin = bin_of(0);
    if (LANE == 0) *word(0, bin) += zeros;
    for (int index = 1; index < FIRST_CHANNEL + (BY_MEDIAN ? 0 : problem.channels()); ++index) {
      const double stored = over_bins(index);
      const double rest = index < FIRST_CHANNEL ? rows.weight * weight_scale - stored
                                                : left_over(rows.sums[index - FIRST_CHANNEL] * sum_scale, stored);
      if (LANE == 0) *word(index, bin) += (count)rest;
    }
    __syncwarp();
  }

  DEVICE void add_row(const Entry& entry, int bin) const {
    atomicAdd((unsigned*)word(0, bin), 1u);
    if (!CLASSIFIES) add(word(1, bin), entry.weight * weight_scale);
#pragma unroll 1
    for (int output = 0; !BY_MEDIAN && output < problem.outputs; ++output) {
      const int channel = CLASSIFIES ? output * problem.classes + problem.label(entry, output) : output;
      const double amount = CLASSIFIES ? entry.weight : problem.share(entry, output, 0);
      add(word(FIRST_CHANNEL + channel, bin), amount * sum_scale);
    }
  }

  DEVICE count read(int index, int bin) const { return *(volatile count*)word(index, bin); }

  DEVICE Item at(int bin) const {
    count weight = CLASSIFIES ? 0 : read(1, bin);
    for (int k = 0; CLASSIFIES && k < problem.classes; ++k) weight += read(FIRST_CHANNEL + k, bin);
    return {(int)read(0, bin), weight / weight_scale, bin};
  }
  DEVICE double share(const Item& item, int output, int label) const {
    return read(FIRST_CHANNEL + output * problem.classes + label, item.bin) / sum_scale;
  }
  DEVICE float cut_after(int bin) const { return cuts[bin]; }
  DEVICE bool may_cut_after(int bin, const Item& item, bool with_missing) const {
    return RANDOM_SPLITS ? bin == 0 && with_missing == (missing && missing_left) : item.size > 0;
  }

  DEVICE Split best(const Rows& rows, int feature, double* carries) {
    __syncwarp();
    if (SPARSE) add_zeros(rows);
    missing = read(0, MISSING_BIN) > 0;
    return best_boundary(problem, rows, feature, *this, carries);
  }
};

// The stretch around a binned split in which a better cut may lie.
DEVICE Range around(const Split& split, const float* cuts, Range all) {
  Range gap{all.low, all.high};
  for (int i = LANE; i < BINS; i += WARP) {
    if (cuts[i] < split.cut) gap.low = fmaxf(gap.low, cuts[i]);
    if (cuts[i] > split.cut) gap.high = fminf(gap.high, cuts[i]);
  }
  return {warp_max(gap.low), warp_min(gap.high)};
}

// Sorts the first SAMPLED_ROWS keys into cuts.
DEVICE void set_cuts(const Bench& bench) {
  warp_sort(bench.words, SAMPLED_ROWS);
  for (int i = LANE; i < BINS; i += WARP) {
    const float value = i > SAMPLED_ROWS ? INFINITE : key_value(bench.words[max(i - 1, 0)]);
    // CuPy flushes subnormal floats to zero, so the next float under zero would not be under it.
    const float under = fminf(nextafterf(value, -INFINITE), value - 0x1p-126f);
    bench.cuts[i] = fminf(i ? value : under, INFINITE);  // never NaN
  }
}

// `offset`, from 0 to 1, shifts which of the evenly spaced rows give the cuts.
DEVICE Split binned_split(
    Histogram bins, const Rows& rows, int feature, double offset, const Bench& bench, Range& nearby) {
  for (int i = LANE; i < SAMPLED_ROWS; i += WARP) {
    const int place = min((int)((i + offset) * rows.size / SAMPLED_ROWS), rows.size - 1);
    bench.words[i] = sort_key(bins.problem.value(rows.entries[place].row, feature), 0);
  }
  set_cuts(bench);
  bins.clear();
  const Range all = bins.fill(rows, feature, LANE, WARP).of_warp();
  Split split = bins.best(rows, feature, bench.carries);
  split.varies = all.varies(split.saw_missing);
  nearby = around(split, bench.cuts, all);
  return split;
}

// By the whole block, on warp 0's bench. Only warp 0 gets the answer. Half the cuts are the values
// of rows in `nearby`, which no outlier can spread out. The rest are even, for what those miss.
DEVICE Split refined_split(
    Histogram bins, const Rows& rows, int feature, Range nearby, const Bench& bench) {
  constexpr int FROM_ROWS = SAMPLED_ROWS / 2, MOST_LOOKS = 64 * BLOCK_THREADS;
  const int looks = min(rows.size, MOST_LOOKS);
  const double spacing = (double)rows.size / looks;
  float own = INFINITE;
#pragma unroll 4
  for (int look = threadIdx.x; look < looks; look += BLOCK_THREADS) {
    const float value = bins.problem.value(rows.entries[(int)(look * spacing)].row, feature);
    if (value >= nearby.low && value <= nearby.high) own = value;
  }
  int finders;
  const int rank = block_scan<int>(own < INFINITE, finders), taken = min(finders, FROM_ROWS);
  if (own < INFINITE && rank * taken % finders < taken) bench.words[rank * taken / finders] = sort_key(own, 0);
  const int even = SAMPLED_ROWS - taken;
  if (threadIdx.x < even) {
    const double step = ((double)nearby.high - nearby.low) / (even - 1);
    bench.words[taken + threadIdx.x] = sort_key(nearby.low + threadIdx.x * step, 0);
  }
  __syncthreads();
  if (OWN_WARP == 0) set_cuts(bench), bins.clear();
  __syncthreads();
  bins.fill(rows, feature, threadIdx.x, BLOCK_THREADS);
  __syncthreads();
  return OWN_WARP == 0 ? bins.best(rows, feature, bench.carries) : NO_SPLIT;
}

// The cut lies `draw / RANDOM_MAX` of the way from the least value to the greatest.
DEVICE Split random_split(
    Histogram bins, const Rows& rows, int feature, double draw, const Bench& bench) {
  const Column column(bins.problem, rows, feature);
  Range own;
#pragma unroll 4
  for (int i = LANE; i < (column.is_short ? column.stored.size + 1 : rows.size); i += WARP) {
    if (!column.is_short) own.include(bins.problem.value(rows.entries[i].row, feature));
    else own.include(column.place(rows, i) < 0 ? 0 : column.stored.values[i]);
  }
  const Range all = own.of_warp();
  double cut = ((double)all.high - all.low) * draw / RANDOM_MAX + all.low;
  if (cut == all.high) cut = all.low;
  if (LANE < BINS) bench.cuts[LANE] = LANE == 0 && all.low <= all.high ? __double2float_rd(cut) : INFINITE;
  bins.clear();
  bins.fill(rows, feature, LANE, WARP);
  Split split = bins.best(rows, feature, bench.carries);
  split.cut = cut;
  split.varies = all.varies(split.saw_missing);
  return split;
}
