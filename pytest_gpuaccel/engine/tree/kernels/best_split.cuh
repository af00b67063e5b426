// Finds the best split on one feature: sorts the node's values, and scores each boundary between
// two of them (criteria.cuh).
#pragma once
#include "device/prelude.cuh"
#include "columns.cuh"
#include "criteria.cuh"
#include "medians.cuh"
#include "range_medians.cuh"
#include "records.cuh"
#include "scratch.cuh"
#include "sorting.cuh"
#include "thread_group.cuh"

// A walk over sorted keys from one end, which sums the rows that it has passed. The rows that it
// never meets stay on the far side. So missing values are tried on the right by ascending, and on
// the left by descending; and zeros that are not listed lie between an ascent and a descent.
struct Sweep {
  const KeyList& list;
  bool descends, has_zeros;

  DEVICE int present() const { return list.size - list.missing; }
  DEVICE int length() const {
    if (has_zeros) return descends ? list.size - list.negative : list.negative;
    return descends && !list.missing ? 0 : present();
  }
  DEVICE Key key(int step) const {
    return list.keys[descends && step < present() ? present() - 1 - step : step];
  }
  // The value after the last. Infinity allows a final boundary when ascending, but not descending.
  DEVICE float beyond() const { return has_zeros ? 0 : INF; }
};

// Turns each thread's few amounts into running sums. `carry` matters in the first thread alone.
template <int THREADS, int ITEMS>
DEVICE void accumulate(double (&amounts)[ITEMS], double& carry) {
  amounts[0] += ThreadGroup<THREADS>::rank() == 0 ? carry : 0;
#pragma unroll
  for (int j = 1; j < ITEMS; ++j) amounts[j] += amounts[j - 1];
  const double before = ThreadGroup<THREADS>::scan(amounts[ITEMS - 1], carry);
#pragma unroll
  for (int j = 0; THREADS > 1 && j < ITEMS; ++j) amounts[j] += before;
}

// A thread takes the boundaries after a few rows at a time, and keeps the best that it has seen.
template <int THREADS>
DEVICE void score_boundaries(
    const Problem& problem, const NodeSamples& node, const BlockScratch& scratch,
    const Sweep& sweep, int feature, int candidate_index, Split& best) {
  constexpr int ITEMS = THREADS == BLOCK_THREADS ? 4 : 1;
  const int rank = ThreadGroup<THREADS>::rank();
  const int length = sweep.length();
  const int steps = min(length, node.size - 1);
  if (!steps) return;
  const Carries<THREADS> carries(problem, scratch);
  Key* step_of =
      sweep.list.keys + node.size;  // by position, for the absolute error in a small node
  if (USES_MEDIAN && THREADS == BLOCK_THREADS) {
    find_errors(problem, node, scratch, [&](int step) { return position_of(sweep.key(step)); });
  }
  if (USES_MEDIAN && THREADS < BLOCK_THREADS) {
    for (int step = rank; step < node.size; step += THREADS)
      step_of[position_of(sweep.key(step))] = step;
    ThreadGroup<THREADS>::sync();
  }

  double weight_carry = 0;
  for (int first = 0; first < steps; first += THREADS * ITEMS) {
    const int own = first + ITEMS * rank;
    Sample samples[ITEMS];
    float values[ITEMS + 1];
    double sums[ITEMS];
    Sides sides[ITEMS];
    bool allowed[ITEMS];
    // Spare threads repeat the last row, which no boundary that counts will add.
#pragma unroll
    for (int j = 0; j <= ITEMS; ++j) {
      const Key key = sweep.key(min(own + j, length - 1));
      values[j] = own + j < length ? value_of(key) : sweep.beyond();
      if (j < ITEMS) {
        samples[j] = node.samples[position_of(key)];
        sums[j] = samples[j].weight;
      }
    }
    accumulate<THREADS>(sums, weight_carry);
#pragma unroll
    for (int j = 0; j < ITEMS; ++j) {
      const float low = sweep.descends ? values[j + 1] : values[j];
      const float high = sweep.descends ? values[j] : values[j + 1];
      sides[j] = Sides::of(node, sums[j]);
      allowed[j] = own + j < steps && high > low + problem.feature_threshold &&
                   sides[j].are_allowed(problem, node, own + j + 1);
    }

    for (int output = 0; !USES_MEDIAN && output < problem.n_outputs; ++output) {
      for (int label = 0; label < (IS_CLASSIFIER ? problem.n_classes : 1); ++label) {
        const int stat = output * problem.n_classes + label;
        const double total = node.sums[stat];
        if (IS_CLASSIFIER && total == 0) continue;
#pragma unroll
        for (int j = 0; j < ITEMS; ++j) sums[j] = problem.contribution(samples[j], output, label);
        double carry = rank == 0 && first ? carries[stat] : 0;
        accumulate<THREADS>(sums, carry);
        if (rank == 0) carries[stat] = carry;
#pragma unroll
        for (int j = 0; j < ITEMS; ++j)
          if (allowed[j]) sides[j].add_stat(sums[j], total);
      }
#pragma unroll
      for (int j = 0; j < ITEMS; ++j)
        if (allowed[j]) sides[j].end_output();
    }

#pragma unroll
    for (int j = 0; j < ITEMS; ++j) {
      if (!allowed[j]) continue;
      const int step = own + j, left_size = sweep.descends ? node.size - step - 1 : step + 1;
      const double score = !USES_MEDIAN ? sides[j].score(problem.n_outputs)
                           : THREADS == BLOCK_THREADS
                               ? MedianScratch(scratch).score(step, sides[j])
                               : absolute_score_by_pass<1>(
                                     problem, node, sides[j],
                                     [&](int position) { return (int)step_of[position] <= step; });
      const int64 order = (int64)candidate_index << 32 | sweep.descends << 30 | left_size;
      if (best.is_worse_than(score, order)) {
        best = {score,     values[j] / 2.0 + values[j + 1] / 2.0,
                order,     feature,
                left_size, sweep.list.missing ? sweep.descends : 2 * left_size > node.size};
      }
    }
  }
  ThreadGroup<THREADS>::sync();
}

// `spare` has room for as many keys again. Only a block uses it.
template <int THREADS>
DEVICE void try_best_split(
    const Problem& problem, const NodeSamples& node, const BlockScratch& scratch, KeyList list,
    Key* spare, int feature, int candidate_index, Split& best) {
  if (THREADS == 1) insertion_sort(list.keys, list.size);
  if (THREADS == WARP_SIZE) {
    if (list.size <= RANKED_KEYS) {
      rank_sort(list.keys, list.size);
    } else {
      bitonic_sort(list.keys, list.size);
    }
  }
  if (THREADS == BLOCK_THREADS) {
    list.keys = radix_sort(list.keys, spare, list.size, (int*)(shared_words() + 2 * BLOCK_KEYS));
  }
#pragma unroll 1
  for (int descends = 0; descends < 2; ++descends)
    score_boundaries<THREADS>(
        problem, node, scratch, {list, descends != 0, SKIPS_ZEROS && list.size < node.size},
        feature, candidate_index, best);
}
