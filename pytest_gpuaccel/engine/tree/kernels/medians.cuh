// The absolute error, for one output. A node's entries are then in the order of their targets.
// The error of a set of rows is the weighted sum of its upper half by weight, less its lower
// half's.
#pragma once
#include "device/prelude.cuh"

// Targets are taken from one near the median, so that those far from zero lose no digits.
DEVICE double target_origin(const Problem& problem, const Rows& rows) {
  return problem.target(rows.entries[rows.size / 2], 0);
}

// What a row adds to the error of a set, given the set's weight in the rows before it.
DEVICE double error_term(double target, double weight, double weight_before, double set_weight) {
  return target * (weight - 2 * fmin(fmax(set_weight / 2 - weight_before, 0.0), weight));
}

// Rounded as scikit-learn's is, by way of the means.
DEVICE double absolute_score(const Sides& sides, double summed_error, double rest_error) {
  return __dmul_rn(-sides.summed.weight, summed_error / sides.summed.weight) +
         __dmul_rn(-sides.rest.weight, rest_error / sides.rest.weight);
}

// Of one split, in one pass. is_summed(place) says which side a row is on.
template <int TEAM, class IsSummed>
DEVICE double absolute_score_by_pass(
    const Problem& problem, const Rows& rows, const Sides& sides, IsSummed is_summed) {
  const double origin = target_origin(problem, rows);
  double summed_seen = 0, rest_seen = 0, summed_error = 0, rest_error = 0, added;
#pragma unroll 2
  for (int first = 0; first < rows.size; first += TEAM) {
    const int place = min(first + Team<TEAM>::rank(), rows.size - 1);
    const Entry entry = rows.entries[place];
    const double target = problem.target(entry, 0) - origin;
    const double weight = place == first + Team<TEAM>::rank() ? entry.weight : 0;
    const double summed = is_summed(place) ? weight : 0, rest = weight - summed;
    summed_error += error_term(
        target, summed, summed_seen + Team<TEAM>::scan(summed, added), sides.summed.weight);
    summed_seen += added;
    rest_error +=
        error_term(target, rest, rest_seen + Team<TEAM>::scan(rest, added), sides.rest.weight);
    rest_seen += added;
  }
  return absolute_score(sides, Team<TEAM>::sum(summed_error), Team<TEAM>::sum(rest_error));
}

// Where the halves part between two rows, it lies midway between them.
template <int TEAM>
DEVICE double weighted_median(
    const Problem& problem, const Entry* entries, int size, double total_weight) {
  if (!size) return 0;  // as in scikit-learn, for a root whose draws all have no weight
  double before = 0, added;
  int below = 0, reaching = 0;
  for (int first = 0; first < size; first += TEAM) {
    const int i = first + Team<TEAM>::rank();
    const double weight = i < size ? entries[i].weight : 0;
    const double through = before + Team<TEAM>::scan(weight, added) + weight;
    below += i < size && through < total_weight / 2;
    reaching += i < size && through <= total_weight / 2;
    before += added;
  }
  below = Team<TEAM>::sum(below), reaching = Team<TEAM>::sum(reaching);
  const auto target = [&](int i) { return problem.target(entries[min(i, size - 1)], 0); };
  return target(below) / 2 + target(reaching) / 2;
}
