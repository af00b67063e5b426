// Adds to scores[row][output] the row's leaves in roots[iteration][output], in scikit-learn's
// order. A thread takes one row. With VARIANT one, X holds bins; otherwise values, with categories
// as their numbers. ensemble.py has checked that every walk stays in bounds and ends.
#include "device/prelude.cuh"
#include "records.cuh"

struct alignas(16) Fork {
  double threshold;          // or, in a leaf, its value
  int feature, left, right;  // `left` is 0 in a leaf
  int missing_left;
  // Among `sets`: the categories that go left, or -1; and those that are not taken as missing.
  int left_set, known_set;
};

#if VARIANT
typedef unsigned char Value;
#else
typedef real Value;
#endif

DEVICE bool turns_left(const Fork& fork, double value, const unsigned* sets, int64 missing_bin) {
  if (VARIANT ? value == missing_bin : isnan(value)) return fork.missing_left;
  if (fork.left_set < 0) return value <= fork.threshold;
  if (value < 0 || value >= BINS) return fork.missing_left;
  if (has_bit(sets + fork.left_set * (BINS / 32LL), value)) return true;
  return !VARIANT && fork.missing_left && !has_bit(sets + fork.known_set * (BINS / 32LL), value);
}

extern "C" __global__ void sum_trees(
    const Value* __restrict__ X, int64 rows, int64 width, const Fork* __restrict__ forks,
    const unsigned* __restrict__ sets, const int* __restrict__ roots, int64 iterations,
    int64 outputs, int64 missing_bin, double* scores) {
  const int64 row = GLOBAL_THREAD;
  if (row >= rows) return;
  const Value* values = X + row * width;
  for (int64 output = 0; output < outputs; ++output) {
    double score = scores[row * outputs + output];
    for (int64 iteration = 0; iteration < iterations; ++iteration) {
      Fork fork = forks[roots[iteration * outputs + output]];
      while (fork.left)
        fork = forks
            [turns_left(fork, values[fork.feature], sets, missing_bin) ? fork.left : fork.right];
      score += fork.threshold;
    }
    scores[row * outputs + output] = score;
  }
}
