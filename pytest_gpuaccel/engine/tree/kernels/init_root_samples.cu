// Lists the weighted samples of each tree's root. A row's weight is the product of the factors that
// are given: its bootstrap count, its own weight, and for "balanced_subsample", for each output,
//   n_draws / (number of classes drawn * draws of the row's class).
// Rows of zero weight are left out. A block takes one tree, and a thread one row at a time.
//
// targets       in      [n_rows][n_outputs], and with `has_targets_by_tree` that for each tree
// weights       in      [n_rows], or null
// order         in      [n_rows], or null: the order in which to list the rows
// counts        in      [n_trees][n_rows], or null: bootstrap counts, `n_draws` for each tree
// class_counts  in/out  [n_trees][n_outputs][n_classes + 1] zeros, or null not to balance classes
// samples       out     [n_trees][samples_per_tree]
// root_sizes    out     [n_trees]: how many samples were listed
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "records.cuh"

// Sets class_counts[output][class] to the number of draws of the class, and
// class_counts[output][n_classes] to the number of classes that were drawn.
DEVICE void count_classes(
    const int* counts, const double* targets, int64 n_rows, int64 n_outputs, int64 n_classes,
    unsigned long long* class_counts) {
  for (int64 i = threadIdx.x; i < n_rows * n_outputs; i += BLOCK_THREADS) {
    const unsigned long long n_draws = counts[i / n_outputs];
    unsigned long long* own = class_counts + i % n_outputs * (n_classes + 1);
    if (n_draws && !atomicAdd(own + (int)targets[i], n_draws)) atomicAdd(own + n_classes, 1ULL);
  }
  __syncthreads();
}

extern "C" __global__ void init_root_samples(
    const DataShape shape, const double* __restrict__ targets, int64 has_targets_by_tree,
    const double* __restrict__ weights, const int64* __restrict__ order,
    const int* __restrict__ counts, int64 n_draws, unsigned long long* class_counts,
    int64 samples_per_tree, Sample* samples, int* root_sizes) {
  const int64 n_rows = shape.n_rows, n_outputs = shape.n_outputs, n_classes = shape.n_classes;
  const int tree = blockIdx.x;
  if (counts) counts += tree * n_rows;
  if (class_counts) {
    class_counts += tree * n_outputs * (n_classes + 1);
    count_classes(counts, targets, n_rows, n_outputs, n_classes, class_counts);
  }
  int size = 0;
  for (int64 first = 0; first < n_rows; first += BLOCK_THREADS) {
    const int64 i = first + threadIdx.x, row = order && i < n_rows ? order[i] : i;
    double weight =
        row < n_rows ? (counts ? counts[row] : 1) * (weights ? weights[row] : 1.0) : 0.0;
    const int label = has_targets_by_tree             ? tree * (int)n_rows
                      : row < n_rows && n_classes > 1 ? (int)targets[row * n_outputs]
                                                      : 0;
    for (int64 output = 0; class_counts && weight && output < n_outputs; ++output) {
      const volatile unsigned long long* output_counts = class_counts + output * (n_classes + 1);
      weight *= n_draws / ((double)output_counts[n_classes] *
                           output_counts[(int)targets[row * n_outputs + output]]);
    }
    int n_added;
    const int position = size + block_scan<int>(weight != 0, n_added);
    if (weight) samples[tree * samples_per_tree + position] = {weight, (int)row, label};
    size += n_added;
  }
  if (threadIdx.x == 0) root_sizes[tree] = size;
}
