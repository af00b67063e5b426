// An upper bound on the score of every split on a feature, from a histogram, by a block. It spares
// the sort for features that cannot win. It never decides a split.
//
// Up to a constant, a score is the sum over classes of h(S, L) + h(T - S, W - L), where the left
// side has weight L of W, and S of the class's T; and h(S, L) is S^2 / L or S log2(S / L).
// Each term is convex in (S, L). A boundary within a bin takes some of the bin's rows of the class
// and some of its others, so the term is greatest where it takes all or none of each.
// For regression, a row's weight is divided between two classes, at the node's least and greatest
// targets, so that its weighted target stays the same.
#pragma once
#include "device/prelude.cuh"
#include "columns.cuh"
#include "criteria.cuh"
#include "records.cuh"
#include "scratch.cuh"
#include "thread_group.cuh"

constexpr bool HAS_SCORE_BOUNDS = !RANDOM_SPLITS && !USES_MEDIAN && !SPARSE;
// Bins divide evenly each of the segments between quantiles of a sample of the node's values.
constexpr int SEGMENTS = WARP_SIZE, MIN_BINS_PER_SEGMENT = 4, MAX_BINS_PER_SEGMENT = 32;
constexpr int HISTOGRAM_WORDS = WARPS * WARP_WORDS - BLOCK_THREADS;

DEVICE int histogram_classes(const Problem& problem) {
  return IS_CLASSIFIER ? problem.n_classes : 2;
}

DEVICE int bins_per_segment(const Problem& problem, const NodeSamples& node) {
  const int room = (HISTOGRAM_WORDS / histogram_classes(problem) - 1) / SEGMENTS;
  return min(min(room, MAX_BINS_PER_SEGMENT), node.size / (4 * SEGMENTS));
}

DEVICE bool can_bound_scores(const Problem& problem, const NodeSamples& node) {
  return HAS_SCORE_BOUNDS && problem.n_outputs == 1 && node.size > WARP_KEYS &&
         bins_per_segment(problem, node) >= MIN_BINS_PER_SEGMENT;
}

// Any monotonic map would do. A segment's first bin holds its starting value and no other, so
// that a common value has no boundary within it. The first and last segments catch the tails.
struct Binning {
  const float *starts, *scales;
  int per_segment;

  DEVICE int missing_bin() const { return SEGMENTS * per_segment; }
  DEVICE bool has_one_value(int bin) const { return bin && bin % per_segment == 0; }
  DEVICE int bin_of(float value) const {
    int segment = 0;
#pragma unroll
    for (int step = SEGMENTS / 2; step; step /= 2)
      segment += starts[segment + step] <= value ? step : 0;
    const float start = starts[segment];
    const int within = fminf(fmaxf((value - start) * scales[segment], 0), per_segment - 2);
    return isnan(value) ? missing_bin()
                        : segment * per_segment + (segment && value == start ? 0 : 1 + within);
  }
};

DEVICE Binning choose_bins(const Problem& problem, const NodeSamples& node, int feature) {
  __shared__ float starts[SEGMENTS], scales[SEGMENTS];
  float *sample = (float*)(shared_words() + HISTOGRAM_WORDS), *sorted = sample + BLOCK_THREADS;
  const int own = threadIdx.x, per_segment = bins_per_segment(problem, node);
  const float read =
      problem.value(node.samples[(int64)own * node.size / BLOCK_THREADS].row, feature);
  const float value = sample[own] = fminf(read, INF);
  const int last = max(__syncthreads_count(!isnan(read)) - 1, 0);
  int rank = 0;
#pragma unroll 16
  for (int other = 0; other < BLOCK_THREADS; ++other)
    rank += other < own ? sample[other] <= value : sample[other] < value;
  sorted[rank] = value;
  __syncthreads();
  if (own < SEGMENTS) {
    const auto quantile = [&](int i) { return sorted[i * last / (SEGMENTS - 2)]; };
    const int inner = min(max(own - 1, 0), SEGMENTS - 3);
    const float width = quantile(inner + 1) - quantile(inner);
    starts[own] = own ? quantile(own - 1) : quantile(0) - width;
    scales[own] = (per_segment - 1) / width;
  }
  __syncthreads();
  return {starts, scales, per_segment};
}

// Adds in 64-bit fixed point with two 32-bit atomics, which are native in shared memory.
DEVICE void add_to_bin(Key* word, double scaled) {
  const Key amount = (int64)scaled;
  const unsigned low = amount, before = low ? atomicAdd((unsigned*)word, low) : 0;
  atomicAdd((unsigned*)word + 1, (unsigned)(amount >> 32) + (before + low < before));
}

struct ScoreBounds {
  double upper;
  // About the best score at a bin's edge. The limits on leaves may forbid that split.
  double estimate;
};

struct ScoreBounder {
  const Problem& problem;
  const NodeSamples& node;
  double scale;              // of weights in the histogram
  double low = 0, high = 1;  // the targets of the two classes

  DEVICE ScoreBounder(const Problem& problem, const NodeSamples& node)
      : problem(problem), node(node), scale(ldexp(1.0, 60 - ilogb(fmax(node.weight, 1e-280)))) {
    if (!IS_CLASSIFIER) find_target_range();
  }

  DEVICE void find_target_range() {
    low = INF;
    high = -INF;
#pragma unroll 4
    for (int i = threadIdx.x; i < node.size; i += BLOCK_THREADS) {
      const double target = problem.target(node.samples[i], 0);
      low = fmin(low, target);
      high = fmax(high, target);
    }
    low = ThreadGroup<BLOCK_THREADS>::reduce(low, [](double a, double b) { return fmin(a, b); });
    high = ThreadGroup<BLOCK_THREADS>::reduce(high, [](double a, double b) { return fmax(a, b); });
  }

  DEVICE Key& word(int bin, int label) const {
    return shared_words()[bin * histogram_classes(problem) + label];
  }

  DEVICE void fill_histogram(const Binning& binning, int feature) const {
    constexpr int ITEMS = 8;
    const double per_target = high > low ? 1 / (high - low) : 0;
    for (int i = threadIdx.x; i < (binning.missing_bin() + 1) * histogram_classes(problem);
         i += BLOCK_THREADS)
      shared_words()[i] = 0;
    __syncthreads();
    for (int first = threadIdx.x; first < node.size; first += ITEMS * BLOCK_THREADS) {
      Sample samples[ITEMS];
      float values[ITEMS];
      double targets[ITEMS];
      int bins[ITEMS];
#pragma unroll
      for (int j = 0; j < ITEMS; ++j)
        samples[j] = node.samples[min(first + j * BLOCK_THREADS, node.size - 1)];
#pragma unroll
      for (int j = 0; j < ITEMS; ++j) {
        values[j] = problem.value(samples[j].row, feature);
        if (!IS_CLASSIFIER) targets[j] = problem.target(samples[j], 0);
      }
#pragma unroll
      for (int j = 0; j < ITEMS; ++j) bins[j] = binning.bin_of(values[j]);
#pragma unroll
      for (int j = 0; j < ITEMS; ++j) {
        if (first + j * BLOCK_THREADS >= node.size) break;
        const double weight = samples[j].weight * scale;
        add_to_bin(
            &word(bins[j], IS_CLASSIFIER ? samples[j].label : 0),
            IS_CLASSIFIER ? weight : weight * (high - targets[j]) * per_target);
        if (!IS_CLASSIFIER) add_to_bin(&word(bins[j], 1), weight * (targets[j] - low) * per_target);
      }
    }
    __syncthreads();
  }

  // Returns h for a side with these weights of the class and of the other classes.
  DEVICE double side_term(int64 of_class, int64 of_others) const {
    const double weight = of_class + of_others;
    const double sum = IS_CLASSIFIER ? of_class : of_class * high + of_others * low;
    if (CRITERION == GINI || CRITERION == SQUARED_ERROR) return weight > 0 ? sum * sum / weight : 0;
    return sum > 0 ? sum * log2(sum / weight) : 0;
  }

  // A thread takes a few bins in a row.
  DEVICE ScoreBounds scan_histogram(const Binning& binning, bool missing_go_to_left) const {
    constexpr int ITEMS = SEGMENTS * MAX_BINS_PER_SEGMENT / BLOCK_THREADS;
    const int first = ITEMS * threadIdx.x;
    const int missing = binning.missing_bin();
    const int n_classes = histogram_classes(problem);
    const auto weight_in = [&](int bin, int label) -> int64 {
      return bin < missing ? word(bin, label) : 0;
    };
    // The weight on the left of this thread's first bin, and in the node, given each bin's.
    const auto weight_before = [&](const int64(&bins)[ITEMS], int64 of_missing, int64& total) {
      int64 own = 0;
#pragma unroll
      for (int j = 0; j < ITEMS; ++j) own += bins[j];
      const int64 before = ThreadGroup<BLOCK_THREADS>::scan(own, total);
      total += of_missing;
      return before + (missing_go_to_left ? of_missing : 0);
    };
    int64 of_all[ITEMS] = {}, all_missing = 0, all_total;
    for (int label = 0; label < n_classes; ++label) {
#pragma unroll
      for (int j = 0; j < ITEMS; ++j) of_all[j] += weight_in(first + j, label);
      all_missing += word(missing, label);
    }
    const int64 all_before = weight_before(of_all, all_missing, all_total);

    double upper[ITEMS] = {}, after[ITEMS] = {};
    for (int label = !IS_CLASSIFIER; label < n_classes; ++label) {
      int64 of_class[ITEMS], total;
#pragma unroll
      for (int j = 0; j < ITEMS; ++j) of_class[j] = weight_in(first + j, label);
      int64 left = weight_before(of_class, word(missing, label), total);
      int64 others_left = all_before - left;
      const auto term = [&](int64 in_class, int64 others) {
        return side_term(in_class, others) +
               side_term(total - in_class, all_total - total - others);
      };
      double at_start = term(left, others_left);
#pragma unroll
      for (int j = 0; j < ITEMS; ++j) {
        const int64 through = left + of_class[j];
        const int64 others_through = others_left + of_all[j] - of_class[j];
        const double at_end = of_all[j] ? term(through, others_through) : at_start;
        const bool is_mixed =
            of_class[j] && of_class[j] < of_all[j] && !binning.has_one_value(first + j);
        const double within =
            is_mixed ? fmax(term(through, others_left), term(left, others_through)) : at_end;
        upper[j] += fmax(fmax(at_start, at_end), within);
        after[j] += at_end;
        left = through;
        others_left = others_through;
        at_start = at_end;
      }
    }
    ScoreBounds own{-INF, -INF};
#pragma unroll
    for (int j = 0; j < ITEMS; ++j) own = {fmax(own.upper, upper[j]), fmax(own.estimate, after[j])};
    return own;
  }

  DEVICE ScoreBounds bounds_of(int feature) const {
    const Binning binning = choose_bins(problem, node, feature);
    fill_histogram(binning, feature);
    bool has_missing = false;
    for (int label = 0; label < histogram_classes(problem); ++label)
      has_missing |= word(binning.missing_bin(), label) != 0;
    ScoreBounds own{-INF, -INF};
#pragma unroll 1
    for (int missing_go_to_left = 0; missing_go_to_left <= has_missing; ++missing_go_to_left) {
      const ScoreBounds found = scan_histogram(binning, missing_go_to_left);
      own = {fmax(own.upper, found.upper), fmax(own.estimate, found.estimate)};
    }
    const auto as_score = [&](double scaled) {
      return ThreadGroup<BLOCK_THREADS>::reduce(
                 scaled, [](double a, double b) { return fmax(a, b); }) /
                 scale -
             (CRITERION == GINI ? node.weight : 0);
    };
    const double upper = as_score(own.upper), estimate = as_score(own.estimate);
    // Far more than the rounding of this sum, or of the score that a sort would give.
    const double largest = fmax(fabs(low), fabs(high));
    const double margin =
        1e-9 * (fabs(upper) + node.weight * largest * (CRITERION == SQUARED_ERROR ? largest : 1));
    // Targets so large that these sums overflow are left to the sort.
    return margin < INF ? ScoreBounds{upper + margin, estimate - margin} : ScoreBounds{INF, -INF};
  }
};
