// One round of SMO on each problem's working set, with the steps of smo_block_solve.cu.
//
// The steps are in float32. A round only has to cut its violation v to a fraction, and starts from
// gradients and coefficients in float64, so rounding does not build up from one round to the next.
// It works on (g - the middle of the violation) / v, and on each coefficient's distances to its
// bounds over v. A coefficient that reaches a bound gets the bound itself, and one of the others
// takes up what rounding has added to their sum.
//
// A block takes one problem, and a thread keeps PER_THREAD adjacent variables in registers.
//
//   round         in/out  it reads the matrices, and writes the steps left and the changes
//   gradients     in      [n_variables]
//   coefficients  in/out  [n_variables]
//   lower, upper  in      [n_variables], the coefficients' bounds
//   n_steps       in/out  [n_problems] gains the steps taken
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "round.cuh"

constexpr int PER_THREAD = 4, POSITION_MASK = PER_THREAD * BLOCK_THREADS - 1;
constexpr float TAU = 1e-12f, TINY = 1e-37f, LARGE = 1e30f;
// A share of a coefficient, or of a round's changes, that is only float64's rounding.
constexpr double ROUNDING = 1e-13;

struct alignas(16) Four {
  float of[PER_THREAD];

  // An index that is not a constant would move the array out of its registers.
  DEVICE float at(int k) const { return k < 2 ? (k ? of[1] : of[0]) : (k == 2 ? of[2] : of[3]); }
};

// The variable that is to increase.
struct alignas(16) UpCandidate {
  float gradient, up, diagonal;
};

struct RoundSettings {
  int64 max_steps;
  double tol, rtol;
};

// A key that orders as the value does, but for its last bits, which hold the position. 0 is none.
DEVICE unsigned key_of(float value, int position) {
  const unsigned bits = __float_as_uint(value);
  return ((bits ^ ((int)bits >> 31 | 0x80000000)) & ~POSITION_MASK) | position;
}

struct alignas(16) WarpKeys {
  unsigned of[WARPS];

  // Returns whether this thread's key is its warp's greatest. A barrier must follow.
  DEVICE bool post(unsigned key) {
    const unsigned greatest = warp_max(key);
    if (LANE == 0) of[WARP_ID] = greatest;
    return key && key == greatest;
  }
  DEVICE unsigned greatest() const {
    const WarpKeys keys = *this;
    return max(
        max(max(keys.of[0], keys.of[1]), max(keys.of[2], keys.of[3])),
        max(max(keys.of[4], keys.of[5]), max(keys.of[6], keys.of[7])));
  }
};

DEVICE double block_max(double value) {
  __shared__ double by_warp[WARPS];
  value = warp_max(value);
  __syncthreads();
  if (LANE == 0) by_warp[WARP_ID] = value;
  __syncthreads();
  for (int warp = 0; warp < WARPS; ++warp) value = fmax(value, by_warp[warp]);
  return value;
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) smo_round(
    Round round, RoundSettings settings, const double* __restrict__ gradients, double* coefficients,
    const double* __restrict__ lower, const double* __restrict__ upper, int64* n_steps) {
  __shared__ WarpKeys up_keys, low_keys;
  __shared__ UpCandidate up_bests[WARPS];
  __shared__ float low_steps[WARPS];
  const int64 problem = blockIdx.x, steps_left = round.steps_left[problem];
  const int size = round.set_size, first = threadIdx.x * PER_THREAD;
  const bool is_used = first < size && steps_left;
  const float* matrix = round.matrices + problem * size * size;
  const auto row_of = [&](int position) {
    return is_used ? *(const Four*)(matrix + position * size + first) : Four{};
  };

  int64 variable[PER_THREAD];
  double start[PER_THREAD], low[PER_THREAD], high[PER_THREAD], exact[PER_THREAD];
  double most = -INF, negated_least = -INF;
  Four diagonal;
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    const int64 t = variable[k] = is_used ? round.working_sets[problem * size + first + k] : -1;
    exact[k] = t < 0 ? 0 : gradients[t];
    start[k] = t < 0 ? 0 : coefficients[t];
    low[k] = t < 0 ? 0 : lower[t];
    high[k] = t < 0 ? 0 : upper[t];
    diagonal.of[k] = t < 0 ? 0 : matrix[(first + k) * (size + 1)];
    // The kernel has overflowed, which the host must learn.
    if (!(fabsf(diagonal.of[k]) < INF)) coefficients[t] = start[k] = NOT_A_NUMBER;
    if (start[k] > low[k]) most = fmax(most, exact[k]);
    if (start[k] < high[k]) negated_least = fmax(negated_least, -exact[k]);
  }
  most = block_max(most);
  const double violation = most + block_max(negated_least), per_unit = 1 / violation;
  const int max_steps = violation >= settings.tol ? min(steps_left, settings.max_steps) : 0;
  const float tol = fmin(fmax(settings.tol * per_unit, settings.rtol), 0.5);
  Four gradient, up, down, moved{};
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    gradient.of[k] = fminf(fmaxf((exact[k] - most) * per_unit + 0.5, -LARGE), LARGE);
    up.of[k] = start[k] < high[k] ? fmaxf((high[k] - start[k]) * per_unit, TINY) : 0;
    down.of[k] = start[k] > low[k] ? fmaxf((start[k] - low[k]) * per_unit, TINY) : 0;
  }

  int steps = 0;
  for (; steps < max_steps; ++steps) {
    unsigned key = 0;
#pragma unroll
    for (int k = 0; k < PER_THREAD; ++k) {
      key = max(key, up.of[k] > 0 ? key_of(-gradient.of[k], first + k) : 0);
    }
    const int own = key % PER_THREAD;
    const UpCandidate own_best{gradient.at(own), up.at(own), diagonal.at(own)};
    if (up_keys.post(key)) up_bests[WARP_ID] = own_best;
    __syncthreads();
    if (!(key = up_keys.greatest())) break;
    const int i = key & POSITION_MASK;
    const Four row_i = row_of(i);
    const UpCandidate best = up_bests[i / (PER_THREAD * WARP_SIZE)];

    key = 0;
    bool is_violated = false;
    Four steps_to;
#pragma unroll
    for (int k = 0; k < PER_THREAD; ++k) {
      const float gap = down.of[k] > 0 ? gradient.of[k] - best.gradient : 0;
      const float curvature = (best.diagonal - row_i.of[k]) + (diagonal.of[k] - row_i.of[k]);
      const float inverse_root = rsqrtf(curvature > 0 ? curvature : TAU), gain = gap * inverse_root;
      steps_to.of[k] = fminf(gain * inverse_root, down.of[k]);
      is_violated |= gap >= tol;
      key = max(key, gap > 0 ? key_of(gain, first + k) : 0);
    }
    const float own_step = steps_to.at(key % PER_THREAD);
    if (low_keys.post(key)) low_steps[WARP_ID] = own_step;
    if (!__syncthreads_count(is_violated)) break;
    const int j = low_keys.greatest() & POSITION_MASK;
    const Four row_j = row_of(j);
    const float step = fminf(low_steps[j / (PER_THREAD * WARP_SIZE)], best.up);
#pragma unroll
    for (int k = 0; k < PER_THREAD; ++k) {
      const float change = first + k == i ? step : first + k == j ? -step : 0;
      up.of[k] -= change;
      down.of[k] += change;
      moved.of[k] += change;
      gradient.of[k] += (row_i.of[k] - row_j.of[k]) * step;
    }
  }

  double end[PER_THREAD], own_sum = 0, own_size = 0, excess, total_size;
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    const double between = fmin(fmax(start[k] + moved.of[k] * violation, low[k]), high[k]);
    end[k] = !moved.of[k] ? start[k] : !up.of[k] ? high[k] : !down.of[k] ? low[k] : between;
    if (moved.of[k]) own_sum += end[k] - start[k], own_size += fabs(end[k] - start[k]);
  }
  block_scan(own_sum, excess);
  block_scan(own_size, total_size);
  // A free variable takes the excess if one can, so that those at their bounds stay there.
  unsigned key = 0;
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    const bool is_free = end[k] > low[k] && end[k] < high[k];
    const double rounding = ROUNDING * total_size, corrected = end[k] - excess;
    const bool can_take = corrected >= low[k] - rounding && corrected <= high[k] + rounding;
    if (moved.of[k] && can_take && (is_free || fabs(excess) > rounding)) {
      key = max(key, key_of(is_free, first + k));
    }
  }
  up_keys.post(key);
  __syncthreads();
  key = up_keys.greatest();
  int n_own = 0, n_changed;
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    if (key && (key & POSITION_MASK) == first + k) {
      end[k] -= excess;
      const double rounding = ROUNDING * total_size;
      end[k] = end[k] < low[k] + rounding ? low[k] : end[k] > high[k] - rounding ? high[k] : end[k];
    }
    n_own += moved.of[k] && end[k] != start[k];
  }
  int64 place = problem * size + block_scan(n_own, n_changed);
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    if (!(moved.of[k] && end[k] != start[k])) continue;
    coefficients[variable[k]] = end[k];
    round.changed_samples[place] = round.sample_of[variable[k]];
    round.changes[place++] = end[k] - start[k];
  }
  if (threadIdx.x) return;
  // A set holds its problem's worst pair, so no change means that all of it is solved.
  round.steps_left[problem] = n_changed ? steps_left - steps : 0;
  round.n_changed[problem] = n_changed;
  n_steps[problem] += steps;
}
