// One phase of a FISTA step for the elastic net; see fista.py. Between phases the host multiplies
// by the data X, and never waits. With A = diag(sqrt_weights) (X - means), D the squared norms of
// its columns, w the coefficients, z the extrapolated point and L the Lipschitz estimate:
//
//   PROPOSE  trial = soft_threshold(L D z + A'(y - A z), l1) / (L D + l2)
//   MEASURE  curvature = |A (trial - z)|^2
//   DECIDE   if curvature > L (trial - z)' D (trial - z), backtrack: L doubles. Otherwise
//            t' = (1 + sqrt(1 + 4 t^2)) / 2,  z = trial + (t - 1) / t' (trial - w),  w = trial,
//            where t restarts at 1 if the momentum points uphill: (trial - z)' D (w - trial) > 0.
//   BEGIN_ITERATION halves L, down to 1. Like DECIDE, it leaves the residuals at z.
//
// Each problem has blocks of its own, whose threads stride over the features or the samples. A
// block leaves its sums in its own state, and in the next phase each of the problem's blocks adds
// up all of them in the same order, and so decides alike. The problems of one fold come in a row.
//
//   product        in      by problem; PROPOSE: X' residuals [n_features]; MEASURE: X trial
//                          [n_samples]
//   means          in      [folds][n_features], what is still to be taken off X
//   squared_norms  in      [folds][n_features], D, with no zeros
//   sqrt_weights   in      [folds][n_samples]
//   target         in      [folds][n_samples], y
//   vectors        in/out  see FistaVectors
//   states         in/out  [blocks], all ones at first
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

enum Phase { BEGIN_ITERATION, PROPOSE, MEASURE, DECIDE };

struct FistaProblem {
  int64 n_features, n_samples, problems_per_fold;
  int64 blocks_per_problem;  // at most BLOCK_THREADS
  int64 positive;            // whether the coefficients must not be negative
  const double* penalties;   // [problems][2], l1 and l2
};

struct FistaVectors {
  // These are [problems][n_features + n_samples]: coefficients, and then A times them.
  double* current;
  double* extrapolated;
  double* trial;
  // [problems][n_samples], sqrt_weights * (y - A z)
  double* residuals;
};

struct FistaState {
  double lipschitz, momentum;  // L and t, the same in every block
  // The block's partial sums.
  double step_squares, uphill, offset;  // from PROPOSE
  double curvature;                     // from MEASURE
  double residual_sum;                  // from the other two
};

DEVICE double sum_over_blocks(const FistaState* states, int n_blocks, double FistaState::* field) {
  double total;
  const int first = blockIdx.x - blockIdx.x % n_blocks;
  block_scan((int)threadIdx.x < n_blocks ? states[first + threadIdx.x].*field : 0.0, total);
  return total;
}

DEVICE void store_block_sum(FistaState* states, double FistaState::* field, double value) {
  double total;
  block_scan(value, total);
  if (threadIdx.x == 0) states[blockIdx.x].*field = total;
}

extern "C" __global__ void fista_step(
    int64 phase, const double* __restrict__ product, FistaProblem problem,
    const double* __restrict__ means, const double* __restrict__ squared_norms,
    const double* __restrict__ sqrt_weights, const double* __restrict__ target,
    FistaVectors vectors, FistaState* states) {
  const int64 n_features = problem.n_features, n_samples = problem.n_samples;
  const int n_blocks = problem.blocks_per_problem;
  const int64 number = blockIdx.x / n_blocks, fold = number / problem.problems_per_fold;
  const double l1 = problem.penalties[2 * number], l2 = problem.penalties[2 * number + 1];
  const int64 place = number * (n_features + n_samples);
  double *current = vectors.current + place, *trial = vectors.trial + place;
  double* extrapolated = vectors.extrapolated + place;
  if (product) product += number * (phase == PROPOSE ? n_features : n_samples);
  means += fold * n_features;
  squared_norms += fold * n_features;
  sqrt_weights += fold * n_samples;
  target += fold * n_samples;
  const int64 stride = (int64)n_blocks * BLOCK_THREADS, first = GLOBAL_THREAD - number * stride;
  double lipschitz = states[blockIdx.x].lipschitz, momentum = states[blockIdx.x].momentum;

  if (phase == PROPOSE) {
    const double residual_sum = sum_over_blocks(states, n_blocks, &FistaState::residual_sum);
    double step_squares = 0, uphill = 0, offset = 0;
    for (int64 i = first; i < n_features; i += stride) {
      const double metric = lipschitz * squared_norms[i];
      const double unshrunk = extrapolated[i] * metric + (product[i] - means[i] * residual_sum);
      const double shrunk =
          fmax(unshrunk - l1, 0.0) + (problem.positive ? 0 : fmin(unshrunk + l1, 0.0));
      const double next = shrunk / (metric + l2);
      trial[i] = next;
      const double step = next - extrapolated[i];
      step_squares += step * squared_norms[i] * step;
      uphill += step * squared_norms[i] * (current[i] - next);
      offset += means[i] * next;
    }
    store_block_sum(states, &FistaState::step_squares, step_squares);
    store_block_sum(states, &FistaState::uphill, uphill);
    store_block_sum(states, &FistaState::offset, offset);
    return;
  }

  if (phase == MEASURE) {
    const double offset = sum_over_blocks(states, n_blocks, &FistaState::offset);
    double curvature = 0;
    for (int64 i = first; i < n_samples; i += stride) {
      const double fitted = (product[i] - offset) * sqrt_weights[i];
      trial[n_features + i] = fitted;
      const double change = fitted - extrapolated[n_features + i];
      curvature += change * change;
    }
    store_block_sum(states, &FistaState::curvature, curvature);
    return;
  }

  bool is_accepted = false;
  double extrapolation = 0;
  if (phase == BEGIN_ITERATION) {
    lipschitz = fmax(lipschitz / 2, 1.0);
  } else {
    const double curvature = sum_over_blocks(states, n_blocks, &FistaState::curvature);
    const double step_squares = sum_over_blocks(states, n_blocks, &FistaState::step_squares);
    // No scaled column is longer than 1, so n_features bounds the Lipschitz constant.
    is_accepted = !(curvature > lipschitz * step_squares) || lipschitz >= n_features;
    if (is_accepted) {
      const double previous =
          sum_over_blocks(states, n_blocks, &FistaState::uphill) > 0 ? 1 : momentum;
      momentum = (1 + sqrt(1 + 4 * previous * previous)) / 2;
      extrapolation = (previous - 1) / momentum;
    } else {
      lipschitz *= 2;
    }
  }
  double residual_sum = 0;
  for (int64 i = first; i < n_features + n_samples; i += stride) {
    if (is_accepted) {
      extrapolated[i] = trial[i] + extrapolation * (trial[i] - current[i]);
      current[i] = trial[i];
    }
    if (i >= n_features) {
      const int64 sample = i - n_features;
      const double residual = (target[sample] - extrapolated[i]) * sqrt_weights[sample];
      vectors.residuals[number * n_samples + sample] = residual;
      residual_sum += residual;
    }
  }
  // Past the barriers in here, every thread has read the block's state.
  store_block_sum(states, &FistaState::residual_sum, residual_sum);
  if (threadIdx.x == 0) {
    states[blockIdx.x].lipschitz = lipschitz;
    states[blockIdx.x].momentum = momentum;
  }
}
