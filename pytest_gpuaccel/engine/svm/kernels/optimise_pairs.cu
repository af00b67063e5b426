// Sequential minimal optimisation of a working set, choosing each pair by second-order information
// (Fan, Chen and Lin, 2005). Ties and rounding fall as in libsvm, so that it takes the same steps.
// A block takes one problem, and a thread OWN adjacent members, in registers.
//
// It stops when no pair's gradients differ by `tolerance`, or by `share` of what they did at first,
// or after allowed[problem] steps. With no share the set is the whole problem, and the gradients
// are written back. It leaves each member's change in `changes`, and then each problem's steps.
#include "device/prelude.cuh"
#include "contest.cuh"

constexpr int OWN = 4, MAX_MEMBERS = OWN * BLOCK_THREADS;
// In place of a curvature that is not positive.
constexpr double MIN_CURVATURE = 1e-12;

struct alignas(16) Values {
  float of[OWN];
};

struct alignas(16) Candidate {
  double merit, gradient, coefficient;
  int place;
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) optimise_pairs(
    const float* __restrict__ matrices, const double* __restrict__ diagonals,
    const int64* __restrict__ members, int64 width, double* gradients, double* coefficients,
    const double* __restrict__ lows, const double* __restrict__ highs, double tolerance,
    double share, const int64* __restrict__ allowed, double* changes) {
  __shared__ Candidate risers[WARPS], fallers[WARPS];
  __shared__ double low_at[MAX_MEMBERS], high_at[MAX_MEMBERS], diagonal_at[MAX_MEMBERS];
  const int64 problem = blockIdx.x, most_steps = allowed[problem];
  const int size = width, first = threadIdx.x * OWN,
            warps = (size + OWN * WARP_SIZE - 1) / (OWN * WARP_SIZE);
  const bool is_used = first < size;
  const float* matrix = matrices + problem * width * width;
  members += problem * width;

  double gradient[OWN], coefficient[OWN], low[OWN], high[OWN], own_diagonal[OWN];
  Candidate steepest = {-INF, 0, 0, -1};
#pragma unroll
  for (int k = 0; k < OWN; ++k) {
    const int64 t = is_used ? members[first + k] : -1;
    gradient[k] = t < 0 ? 0 : gradients[t];
    coefficient[k] = t < 0 ? 0 : coefficients[t];
    low_at[first + k] = low[k] = t < 0 ? 0 : lows[t];
    high_at[first + k] = high[k] = t < 0 ? 0 : highs[t];
    diagonal_at[first + k] = own_diagonal[k] =
        t < 0 || !most_steps ? 0 : diagonals[problem * width + first + k];
    if (coefficient[k] > low[k] && gradient[k] > steepest.merit) steepest.merit = gradient[k];
  }
  enter(steepest, fallers, warps);
  __syncthreads();
  const double greatest_at_first = winner(fallers, warps).merit;

  int64 steps = 0;
  for (; steps < most_steps; ++steps) {
    Candidate own = {-INF, 0, 0, -1};
#pragma unroll
    for (int k = 0; k < OWN; ++k)
      if (coefficient[k] < high[k] && -gradient[k] >= own.merit)
        own = {-gradient[k], gradient[k], coefficient[k], first + k};
    enter(own, risers, warps);
    __syncthreads();
    const Candidate i = winner(risers, warps);
    if (i.place < 0) break;
    const Values with_i = is_used ? *(const Values*)(matrix + i.place * size + first) : Values{};
    if (!steps) tolerance = fmax(tolerance, share * (greatest_at_first - i.gradient));

    // A pair's merit is its gap squared over its curvature. Only a thread's best is divided out.
    own = {-INF, 0, 0, -1};
    double best_square = 0, best_curvature = 1;
    bool is_violated = false;
#pragma unroll
    for (int k = 0; k < OWN; ++k) {
      const double gap = coefficient[k] > low[k] ? gradient[k] - i.gradient : 0, square = gap * gap;
      const double exact = diagonal_at[i.place] + own_diagonal[k] - 2.0 * with_i.of[k];
      const double curvature = exact > 0 ? exact : MIN_CURVATURE;
      is_violated |= gap >= tolerance;
      if (gap > 0 && (own.place < 0 || square * best_curvature >= best_square * curvature)) {
        own = {0, gradient[k], coefficient[k], first + k};
        best_square = square, best_curvature = curvature;
      }
    }
    if (own.place >= 0) own.merit = fmax(best_square / best_curvature, 0.0);
    enter(own, fallers, warps);
    if (!__syncthreads_count(is_violated)) break;
    const Candidate j = winner(fallers, warps);
    const Values with_j = is_used ? *(const Values*)(matrix + j.place * size + first) : Values{};

    const double curvature =
        diagonal_at[i.place] + diagonal_at[j.place] - 2.0 * matrix[i.place * size + j.place];
    const double stride = (j.gradient - i.gradient) / (curvature <= 0 ? MIN_CURVATURE : curvature);
    const double total = i.coefficient + j.coefficient, ceiling = high_at[i.place],
                 bottom = low_at[j.place];
    double raised = i.coefficient + stride, lowered = j.coefficient - stride;
    if (total > ceiling + bottom) {
      if (raised > ceiling) raised = ceiling, lowered = total - ceiling;
    } else if (lowered < bottom) {
      lowered = bottom, raised = total - bottom;
    }
    const double rise = raised - i.coefficient, fall = lowered - j.coefficient;
    if (rise == 0 && fall == 0) break;  // the tolerance is finer than the coefficients' digits
#pragma unroll
    for (int k = 0; k < OWN; ++k) {
      gradient[k] += __dmul_rn(with_i.of[k], rise) + __dmul_rn(with_j.of[k], fall);
      if (first + k == i.place) coefficient[k] = raised;
      if (first + k == j.place) coefficient[k] = lowered;
    }
  }

  if (threadIdx.x == 0) changes[gridDim.x * width + problem] = steps;
  if (!is_used) return;
#pragma unroll
  for (int k = 0; k < OWN; ++k) {
    const int64 t = members[first + k];
    changes[problem * width + first + k] = t < 0 || !steps ? 0 : coefficient[k] - coefficients[t];
    if (t >= 0) coefficients[t] = coefficient[k];
    if (t >= 0 && share == 0) gradients[t] = gradient[k];
  }
}
