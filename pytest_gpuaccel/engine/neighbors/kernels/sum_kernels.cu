// The logarithm of a kernel density at each query, before it is normalised: log sum_j w_j K(u_j),
// where u_j is the distance to point j over the bandwidth.
//
//   GAUSSIAN     exp(-u^2 / 2)    TOPHAT        1          LINEAR  1 - u
//   EXPONENTIAL  exp(-u)          EPANECHNIKOV  1 - u^2    COSINE  cos(pi u / 2)
//
// The first two are summed relative to their largest term, so that no far query underflows. The
// others are zero unless u < 1. VARIANT is the metric, or 5 for the Euclidean one in float32.
// The haversine metric takes unit vectors, whose chord gives the distance.
//
// A thread takes one query and every `n_slices`-th run of points. Threads do not cooperate, but
// those of a warp read the same points at the same time.
//
//   queries   in   [n_columns][n_queries]
//   points    in   [n_columns][n_runs][RUN]
//   weights   in   [n_runs][RUN], logarithms for the first two kernels; padding weighs nothing
//   log_sums  out  [n_slices][n_queries]
#include "device/prelude.cuh"

enum Metric { EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, HAVERSINE };
enum Shape { GAUSSIAN, EXPONENTIAL, TOPHAT, EPANECHNIKOV, LINEAR, COSINE };

#if VARIANT == 5
typedef float value;
constexpr Metric METRIC = EUCLIDEAN;
#else
typedef double value;
constexpr Metric METRIC = Metric(VARIANT);
#endif

constexpr int RUN = 16;
// Terms this far under the largest, in their logarithm, add up to less than its last digit.
constexpr value NEGLIGIBLE = -60;
constexpr double HALF_PI = 1.5707963267948966;

struct alignas(16) Run {
  value of[RUN];
};

struct DensityKernel {
  int64 shape;
  // `reach` is a reduced distance from which on a kernel of the last four is surely zero.
  double bandwidth, reach, power;
};

struct DensitySizes {
  int64 n_queries, n_runs, n_columns, n_slices;
};

// Not inlined, since a run would hold a copy of each for every point.
__device__ __noinline__ double raised(double base, double exponent) { return pow(base, exponent); }
__device__ __noinline__ double arc_of(double squared_chord) {
  return 2 * asin(fmin(sqrt(squared_chord) / 2, 1.0));
}

DEVICE value to_distance(value reduced, double power) {
  if (METRIC == HAVERSINE) return arc_of(reduced);
  if (METRIC == MINKOWSKI) return raised(reduced, 1 / power);
  return METRIC == EUCLIDEAN ? sqrt(reduced) : reduced;
}

__device__ __noinline__ double compact_kernel(DensityKernel kernel, double reduced) {
  const double distance = to_distance(reduced, kernel.power), u = distance / kernel.bandwidth;
  if (!(distance < kernel.bandwidth)) return 0;
  if (kernel.shape == COSINE) return cos(HALF_PI * u);
  return kernel.shape == TOPHAT ? 1 : 1 - (kernel.shape == LINEAR ? u : u * u);
}

// With IS_UNFUSED it rounds as scikit-learn does, so that a point on a kernel's edge falls alike.
template <bool IS_UNFUSED>
DEVICE Run reduced_distances(
    const value* __restrict__ query, const Run* __restrict__ run, const DensitySizes& sizes,
    double power) {
  Run sums = {};
  for (int column = 0; column < sizes.n_columns; ++column) {
    const value x = query[column * sizes.n_queries];
    const Run y = run[column * sizes.n_runs];
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      const value difference = x - y.of[i];
      value& sum = sums.of[i];
      if (METRIC == MANHATTAN) sum += fabs(difference);
      if (METRIC == CHEBYSHEV) sum = fmax(sum, fabs(difference));
      if (METRIC == MINKOWSKI) sum += raised(fabs(difference), power);
      if (METRIC == EUCLIDEAN || METRIC == HAVERSINE)
        sum += IS_UNFUSED ? (value)__dmul_rn(difference, difference) : difference * difference;
    }
  }
  return sums;
}

extern "C" __global__ void sum_kernels(
    const value* __restrict__ queries, const Run* __restrict__ points,
    const Run* __restrict__ weights, DensitySizes sizes, DensityKernel kernel, double* log_sums) {
  if (GLOBAL_THREAD >= sizes.n_queries * sizes.n_slices) return;
  const value* query = queries + GLOBAL_THREAD % sizes.n_queries;
  const int64 slice = GLOBAL_THREAD / sizes.n_queries;
  double total = 0;

  if (kernel.shape >= TOPHAT) {
    for (int64 run = slice; run < sizes.n_runs; run += sizes.n_slices) {
      const Run found = reduced_distances<true>(query, points + run, sizes, kernel.power);
#pragma unroll
      for (int i = 0; i < RUN; ++i)
        if (found.of[i] <= kernel.reach)
          total += weights[run].of[i] * compact_kernel(kernel, found.of[i]);
    }
    log_sums[GLOBAL_THREAD] = log(total);
    return;
  }

  const bool is_gaussian = kernel.shape == GAUSSIAN;
  const value factor =
      is_gaussian ? -0.5 / kernel.bandwidth / kernel.bandwidth : -1 / kernel.bandwidth;
  value peak = -INF;
  for (int64 run = slice; run < sizes.n_runs; run += sizes.n_slices) {
    Run terms = reduced_distances<false>(query, points + run, sizes, kernel.power);
    if (!(METRIC == EUCLIDEAN && is_gaussian)) {
#pragma unroll
      for (int i = 0; i < RUN; ++i) {
        const value distance = to_distance(terms.of[i], kernel.power);
        terms.of[i] = is_gaussian ? distance * distance : distance;
      }
    }
    const Run log_weights = weights[run];
    value largest = -INF, sum = 0;
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      terms.of[i] = factor * terms.of[i] + log_weights.of[i];
      largest = fmax(largest, terms.of[i]);
    }
    if (!(largest - peak >= NEGLIGIBLE)) continue;  // also where both are minus infinity
    if (largest > peak) {
      total *= exp(peak - largest);
      peak = largest;
    }
#pragma unroll
    for (int i = 0; i < RUN; ++i) sum += exp(terms.of[i] - peak);
    total += sum;
  }
  log_sums[GLOBAL_THREAD] = peak + log(total);
}
