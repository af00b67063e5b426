// The best split on one feature: sort the node's values, and score every boundary between two.
#pragma once
#include "device/prelude.cuh"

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
  // What follows its last value. Infinity is above all on an ascent, and under none on a descent.
  DEVICE float beyond() const { return has_zeros ? 0 : INF; }
};

// Turns each thread's few amounts into running sums. `carry` matters in the first thread alone.
template <int TEAM, int AT_ONCE>
DEVICE void accumulate(double (&amounts)[AT_ONCE], double& carry) {
  amounts[0] += Team<TEAM>::rank() == 0 ? carry : 0;
#pragma unroll
  for (int j = 1; j < AT_ONCE; ++j) amounts[j] += amounts[j - 1];
  const double before = Team<TEAM>::scan(amounts[AT_ONCE - 1], carry);
#pragma unroll
  for (int j = 0; TEAM > 1 && j < AT_ONCE; ++j) amounts[j] += before;
}

// A thread takes the boundaries after a few rows at a time, and keeps the best that it has seen.
template <int TEAM>
DEVICE void score_boundaries(
    const Problem& problem, const Rows& rows, const BlockScratch& scratch, const Sweep& sweep,
    int feature, int trial, Split& best) {
  constexpr int AT_ONCE = TEAM == BLOCK_THREADS ? 4 : 1;
  const int rank = Team<TEAM>::rank(), length = sweep.length(), steps = min(length, rows.size - 1);
  if (!steps) return;
  const Carries<TEAM> carries(problem, scratch);
  Key* step_of = sweep.list.keys + rows.size;  // by place, for the absolute error in a small node
  if (BY_MEDIAN && TEAM == BLOCK_THREADS)
    find_errors(problem, rows, scratch, [&](int step) { return place_of(sweep.key(step)); });
  if (BY_MEDIAN && TEAM < BLOCK_THREADS) {
    for (int step = rank; step < rows.size; step += TEAM) step_of[place_of(sweep.key(step))] = step;
    Team<TEAM>::sync();
  }

  double weight_carry = 0;
  for (int first = 0; first < steps; first += TEAM * AT_ONCE) {
    const int own = first + AT_ONCE * rank;
    Entry entries[AT_ONCE];
    float values[AT_ONCE + 1];
    double sums[AT_ONCE];
    Sides sides[AT_ONCE];
    bool allowed[AT_ONCE];
    // Spare threads repeat the last row, which no boundary that counts will add.
#pragma unroll
    for (int j = 0; j <= AT_ONCE; ++j) {
      const Key key = sweep.key(min(own + j, length - 1));
      values[j] = own + j < length ? value_of(key) : sweep.beyond();
      if (j < AT_ONCE) entries[j] = rows.entries[place_of(key)], sums[j] = entries[j].weight;
    }
    accumulate<TEAM>(sums, weight_carry);
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) {
      const float low = sweep.descends ? values[j + 1] : values[j],
                  high = sweep.descends ? values[j] : values[j + 1];
      sides[j] = Sides::of(rows, sums[j]);
      allowed[j] = own + j < steps && high > low + problem.tolerance &&
                   sides[j].are_allowed(problem, rows, own + j + 1);
    }

    for (int output = 0; !BY_MEDIAN && output < problem.outputs; ++output) {
      for (int label = 0; label < (CLASSIFIES ? problem.classes : 1); ++label) {
        const int channel = output * problem.classes + label;
        const double total = rows.sums[channel];
        if (CLASSIFIES && total == 0) continue;
#pragma unroll
        for (int j = 0; j < AT_ONCE; ++j) sums[j] = problem.share(entries[j], output, label);
        double carry = rank == 0 && first ? carries[channel] : 0;
        accumulate<TEAM>(sums, carry);
        if (rank == 0) carries[channel] = carry;
#pragma unroll
        for (int j = 0; j < AT_ONCE; ++j)
          if (allowed[j]) sides[j].add_channel(sums[j], total);
      }
#pragma unroll
      for (int j = 0; j < AT_ONCE; ++j)
        if (allowed[j]) sides[j].end_output();
    }

#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) {
      if (!allowed[j]) continue;
      const int step = own + j, left_size = sweep.descends ? rows.size - step - 1 : step + 1;
      const double score = !BY_MEDIAN ? sides[j].score(problem.outputs)
                           : TEAM == BLOCK_THREADS
                               ? MedianScratch(scratch).score(step, sides[j])
                               : absolute_score_by_pass<1>(problem, rows, sides[j], [&](int place) {
                                   return (int)step_of[place] <= step;
                                 });
      const int64 order = (int64)trial << 32 | sweep.descends << 30 | left_size;
      if (best.loses_to(score, order))
        best = {score,     values[j] / 2.0 + values[j + 1] / 2.0,
                order,     feature,
                left_size, sweep.list.missing ? sweep.descends : 2 * left_size > rows.size};
    }
  }
  Team<TEAM>::sync();
}

// `spare` has room for as many keys again. Only a block uses it.
template <int TEAM>
DEVICE void try_best_split(
    const Problem& problem, const Rows& rows, const BlockScratch& scratch, KeyList list, Key* spare,
    int feature, int trial, Split& best) {
  if (TEAM == 1) insertion_sort(list.keys, list.size);
  if (TEAM == WARP_SIZE)
    list.size <= RANKED_KEYS ? rank_sort(list.keys, list.size) : bitonic_sort(list.keys, list.size);
  if (TEAM == BLOCK_THREADS)
    list.keys = radix_sort(list.keys, spare, list.size, (int*)(shared_words() + 2 * BLOCK_KEYS));
#pragma unroll 1
  for (int descends = 0; descends < 2; ++descends)
    score_boundaries<TEAM>(
        problem, rows, scratch, {list, descends != 0, SKIPS_ZEROS && list.size < rows.size},
        feature, trial, best);
}
