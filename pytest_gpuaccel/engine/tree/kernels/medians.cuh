// The absolute error, for one output. A node's samples are then sorted by their targets, so that
//   sum of w_i |y_i - median| = (sum of w_i y_i over the upper half) - (that over the lower half),
// where each half holds half of the weight, and one sample's weight may be divided between them.
#pragma once
#include "device/prelude.cuh"
#include "criteria.cuh"
#include "records.cuh"
#include "thread_group.cuh"

// Returns a target near the median. Subtracting it keeps the digits of targets far from zero.
DEVICE double target_origin(const Problem& problem, const NodeSamples& node) {
  return problem.target(node.samples[node.size / 2], 0);
}

// Returns what a sample adds to the error of a set, given the set's weight before that sample.
DEVICE double error_term(double target, double weight, double weight_before, double set_weight) {
  return target * (weight - 2 * fmin(fmax(set_weight / 2 - weight_before, 0.0), weight));
}

// Goes by way of the mean errors, so that it rounds as in scikit-learn.
DEVICE double absolute_score(const Sides& sides, double summed_error, double rest_error) {
  return __dmul_rn(-sides.summed.weight, summed_error / sides.summed.weight) +
         __dmul_rn(-sides.rest.weight, rest_error / sides.rest.weight);
}

// Scores one split in one pass. is_summed(position) says which side a sample is on.
template <int THREADS, class IsSummed>
DEVICE double absolute_score_by_pass(
    const Problem& problem, const NodeSamples& node, const Sides& sides, IsSummed is_summed) {
  const double origin = target_origin(problem, node);
  double summed_seen = 0, rest_seen = 0, summed_error = 0, rest_error = 0, added;
#pragma unroll 2
  for (int first = 0; first < node.size; first += THREADS) {
    const int position = min(first + ThreadGroup<THREADS>::rank(), node.size - 1);
    const Sample sample = node.samples[position];
    const double target = problem.target(sample, 0) - origin;
    const double weight = position == first + ThreadGroup<THREADS>::rank() ? sample.weight : 0;
    const double summed = is_summed(position) ? weight : 0, rest = weight - summed;
    summed_error += error_term(
        target, summed, summed_seen + ThreadGroup<THREADS>::scan(summed, added),
        sides.summed.weight);
    summed_seen += added;
    rest_error += error_term(
        target, rest, rest_seen + ThreadGroup<THREADS>::scan(rest, added), sides.rest.weight);
    rest_seen += added;
  }
  return absolute_score(
      sides, ThreadGroup<THREADS>::sum(summed_error), ThreadGroup<THREADS>::sum(rest_error));
}

// Where half of the weight falls exactly between two samples, it returns their midpoint.
template <int THREADS>
DEVICE double weighted_median(
    const Problem& problem, const Sample* samples, int size, double total_weight) {
  if (!size) return 0;  // as in scikit-learn, for a root whose draws all have no weight
  double before = 0, added;
  int below = 0, reaching = 0;
  for (int first = 0; first < size; first += THREADS) {
    const int i = first + ThreadGroup<THREADS>::rank();
    const double weight = i < size ? samples[i].weight : 0;
    const double through = before + ThreadGroup<THREADS>::scan(weight, added) + weight;
    below += i < size && through < total_weight / 2;
    reaching += i < size && through <= total_weight / 2;
    before += added;
  }
  below = ThreadGroup<THREADS>::sum(below);
  reaching = ThreadGroup<THREADS>::sum(reaching);
  const auto target = [&](int i) { return problem.target(samples[min(i, size - 1)], 0); };
  return target(below) / 2 + target(reaching) / 2;
}
