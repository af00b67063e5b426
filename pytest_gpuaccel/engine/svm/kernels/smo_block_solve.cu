// Sequential minimal optimisation (SMO) of problems that fit a thread block; see smo.py.
// With coefficients c, gradients g and the kernel matrix K, a step chooses its pair by second-order
// information (Fan, Chen and Lin, 2005):
//
//   i = argmin g[t]                    among the variables that can increase
//   j = argmax (g[t] - g[i])^2 / a[t]  among those that can decrease and have g[t] > g[i]
//   a[t] = K[i][i] + K[t][t] - 2 K[i][t], or TAU if that is not positive
//
// Then c[i] increases and c[j] decreases by (g[j] - g[i]) / a[j], or as far as their bounds allow,
// and g += K[i] * change_i + K[j] * change_j. Ties and rounding fall as in libsvm, so that it takes
// the same steps. It stops when no such pair's gradients differ by `tol`, or after
// step_limits[problem] steps.
//
// A block takes one problem, and a thread keeps PER_THREAD adjacent variables in registers.
//
//   matrices      in      [n_problems][set_size][set_size], K within each working set
//   diagonals     in      [n_problems][set_size], its diagonal in float64
//   working_sets  in      [n_problems][set_size], variables' numbers, or -1
//   gradients     in/out  [n_variables]
//   coefficients  in/out  [n_variables]
//   lower, upper  in      [n_variables], the coefficients' bounds
//   step_limits   in      [n_problems]
//   steps_taken   out     [n_problems]
#include "device/prelude.cuh"
#include "block_argmax.cuh"

constexpr int PER_THREAD = 4, MAX_SET_SIZE = PER_THREAD * BLOCK_THREADS;
// libsvm's stand-in for a curvature that is not positive.
constexpr double TAU = 1e-12;

struct alignas(16) KernelValues {
  float of[PER_THREAD];
};

struct alignas(16) Candidate {
  double key, gradient, coefficient;
  int position;
};

struct SmoSettings {
  int64 set_size;  // a multiple of PER_THREAD, up to MAX_SET_SIZE
  double tol;
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) smo_block_solve(
    const float* __restrict__ matrices, const double* __restrict__ diagonals,
    const int64* __restrict__ working_sets, SmoSettings settings, double* gradients,
    double* coefficients, const double* __restrict__ lower, const double* __restrict__ upper,
    const int64* __restrict__ step_limits, int64* steps_taken) {
  __shared__ Candidate up_bests[WARPS], low_bests[WARPS];
  __shared__ double lower_at[MAX_SET_SIZE], upper_at[MAX_SET_SIZE], diagonal_at[MAX_SET_SIZE];
  const int64 set_size = settings.set_size;
  const double tol = settings.tol;
  const int64 problem = blockIdx.x, max_steps = step_limits[problem];
  const int size = set_size, first = threadIdx.x * PER_THREAD;
  const int n_warps = (size + PER_THREAD * WARP_SIZE - 1) / (PER_THREAD * WARP_SIZE);
  const bool is_used = first < size;
  const float* matrix = matrices + problem * set_size * set_size;
  const int64* working_set = working_sets + problem * set_size;

  double gradient[PER_THREAD], coefficient[PER_THREAD], low[PER_THREAD], high[PER_THREAD],
      diagonal[PER_THREAD];
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    const int64 t = is_used ? working_set[first + k] : -1;
    gradient[k] = t < 0 ? 0 : gradients[t];
    coefficient[k] = t < 0 ? 0 : coefficients[t];
    lower_at[first + k] = low[k] = t < 0 ? 0 : lower[t];
    upper_at[first + k] = high[k] = t < 0 ? 0 : upper[t];
    diagonal_at[first + k] = diagonal[k] =
        t < 0 || !max_steps ? 0 : diagonals[problem * set_size + first + k];
  }

  int64 n_steps = 0;
  for (; n_steps < max_steps; ++n_steps) {
    Candidate candidate = {-INF, 0, 0, -1};
#pragma unroll
    for (int k = 0; k < PER_THREAD; ++k) {
      if (coefficient[k] < high[k] && -gradient[k] >= candidate.key) {
        candidate = {-gradient[k], gradient[k], coefficient[k], first + k};
      }
    }
    post_warp_best(candidate, up_bests, n_warps);
    __syncthreads();
    const Candidate i = block_best(up_bests, n_warps);
    if (i.position < 0) break;
    const KernelValues row_i =
        is_used ? *(const KernelValues*)(matrix + i.position * size + first) : KernelValues{};

    // A pair's key is its gap squared over its curvature. Only a thread's best is divided out.
    candidate = {-INF, 0, 0, -1};
    double best_square = 0, best_curvature = 1;
    bool is_violated = false;
#pragma unroll
    for (int k = 0; k < PER_THREAD; ++k) {
      const double gap = coefficient[k] > low[k] ? gradient[k] - i.gradient : 0, square = gap * gap;
      const double exact = diagonal_at[i.position] + diagonal[k] - 2.0 * row_i.of[k];
      const double curvature = exact > 0 ? exact : TAU;
      is_violated |= gap >= tol;
      if (gap > 0 &&
          (candidate.position < 0 || square * best_curvature >= best_square * curvature)) {
        candidate = {0, gradient[k], coefficient[k], first + k};
        best_square = square;
        best_curvature = curvature;
      }
    }
    if (candidate.position >= 0) candidate.key = fmax(best_square / best_curvature, 0.0);
    post_warp_best(candidate, low_bests, n_warps);
    if (!__syncthreads_count(is_violated)) break;
    const Candidate j = block_best(low_bests, n_warps);
    const KernelValues row_j =
        is_used ? *(const KernelValues*)(matrix + j.position * size + first) : KernelValues{};

    const double curvature = diagonal_at[i.position] + diagonal_at[j.position] -
                             2.0 * matrix[i.position * size + j.position];
    const double step = (j.gradient - i.gradient) / (curvature <= 0 ? TAU : curvature);
    const double total = i.coefficient + j.coefficient;
    const double upper_i = upper_at[i.position], lower_j = lower_at[j.position];
    double new_i = i.coefficient + step, new_j = j.coefficient - step;
    if (total > upper_i + lower_j) {
      if (new_i > upper_i) {
        new_i = upper_i;
        new_j = total - upper_i;
      }
    } else if (new_j < lower_j) {
      new_j = lower_j;
      new_i = total - lower_j;
    }
    const double change_i = new_i - i.coefficient, change_j = new_j - j.coefficient;
    if (change_i == 0 && change_j == 0) break;  // `tol` is finer than the coefficients' digits
#pragma unroll
    for (int k = 0; k < PER_THREAD; ++k) {
      gradient[k] += __dmul_rn(row_i.of[k], change_i) + __dmul_rn(row_j.of[k], change_j);
      if (first + k == i.position) coefficient[k] = new_i;
      if (first + k == j.position) coefficient[k] = new_j;
    }
  }

  if (threadIdx.x == 0) steps_taken[problem] = n_steps;
  if (!is_used) return;
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    const int64 t = working_set[first + k];
    if (t >= 0) coefficients[t] = coefficient[k], gradients[t] = gradient[k];
  }
}
