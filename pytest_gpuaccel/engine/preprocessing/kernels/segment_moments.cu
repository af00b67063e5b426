// The count, the mean and the sum of squared deviations of each segment of `targets`.
// With `n_classes` above 0, there is a result for each class, whose target is 1 in that class and 0
// elsewhere. `threads_per_segment` adjacent lanes, a power of two, share one result.
//   targets  in   segment after segment
//   starts   in   [n_segments + 1]
//   moments  out  [n_segments][max(n_classes, 1)][3]
#include "device/prelude.cuh"

extern "C" __global__ void segment_moments(
    const double* __restrict__ targets, const int64* __restrict__ starts, int64 n_segments,
    int64 n_classes, int64 threads_per_segment, double* moments) {
  const int64 n_outputs = n_classes ? n_classes : 1, result = GLOBAL_THREAD / threads_per_segment;
  const int64 segment = result / n_outputs, lane = GLOBAL_THREAD % threads_per_segment;
  const double label = result % n_outputs;
  // The threads past the end still take part in the shuffles.
  const bool is_real = segment < n_segments;
  const int64 first = is_real ? starts[segment] : 0, end = is_real ? starts[segment + 1] : 0;
  const auto sum = [&](auto term) {
    double total = 0;
#pragma unroll 4
    for (int64 i = first + lane; i < end; i += threads_per_segment) {
      total += term(n_classes ? (double)(targets[i] == label) : targets[i]);
    }
    for (int flip = threads_per_segment / 2; flip; flip /= 2) {
      total += __shfl_xor_sync(FULL_MASK, total, flip);
    }
    return total;
  };
  const double total = sum([](double target) { return target; });
  const double mean = end > first ? total / (end - first) : 0;
  const double squares = sum([&](double target) { return (target - mean) * (target - mean); });
  if (!is_real || lane) return;
  moments[3 * result] = end - first;
  moments[3 * result + 1] = mean;
  moments[3 * result + 2] = squares;
}
