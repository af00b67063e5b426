// Lists each tree's rows with their weights, in `order` if given, as its root's entries.
// A weight is the product of what is given: the row's draws, its own weight, and with `tallies`
// the factor that balances its classes in this tree's draws. Rows of no weight are left out.
// A block takes one tree, and its threads one row each at a time.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "records.cuh"

// tally[output][class] becomes the draws of the class, and tally[output][classes] how many have
// any.
DEVICE void tally_classes(
    const int* counts, const double* targets, int64 rows, int64 outputs, int64 classes,
    unsigned long long* tally) {
  for (int64 i = threadIdx.x; i < rows * outputs; i += BLOCK_THREADS) {
    const unsigned long long draws = counts[i / outputs];
    unsigned long long* own = tally + i % outputs * (classes + 1);
    if (draws && !atomicAdd(own + (int)targets[i], draws)) atomicAdd(own + classes, 1ULL);
  }
  __syncthreads();
}

extern "C" __global__ void plant_trees(
    const int* __restrict__ counts, int64 draws, const double* __restrict__ weights,
    unsigned long long* tallies, const double* __restrict__ targets, int64 rows, int64 outputs,
    int64 classes, const int64* __restrict__ order, int64 entries_per_tree, Entry* entries,
    int* root_sizes) {
  const int tree = blockIdx.x;
  if (counts) counts += tree * rows;
  if (tallies) {
    tallies += tree * outputs * (classes + 1);
    tally_classes(counts, targets, rows, outputs, classes, tallies);
  }
  int size = 0;
  for (int64 first = 0; first < rows; first += BLOCK_THREADS) {
    const int64 turn = first + threadIdx.x, row = order && turn < rows ? order[turn] : turn;
    double weight = row < rows ? (counts ? counts[row] : 1) * (weights ? weights[row] : 1.0) : 0.0;
    const int label = row < rows && classes > 1 ? (int)targets[row * outputs] : 0;
    for (int64 output = 0; tallies && weight && output < outputs; ++output) {
      const volatile unsigned long long* tally = tallies + output * (classes + 1);
      weight *= draws / ((double)tally[classes] * tally[(int)targets[row * outputs + output]]);
    }
    int listed;
    const int place = size + block_scan<int>(weight != 0, listed);
    if (weight) entries[tree * entries_per_tree + place] = {weight, (int)row, label};
    size += listed;
  }
  if (threadIdx.x == 0) root_sizes[tree] = size;
}
