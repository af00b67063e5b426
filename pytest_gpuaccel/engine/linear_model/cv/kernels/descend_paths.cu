// Coordinate descent along regularisation paths of the elastic net; see enet_paths.py. For each of
// a path's penalties in turn, from the last solution, it minimises
//
//   w' Q w / 2 - q' w + l1 |w|_1 + l2 |w|^2 / 2
//
// in scikit-learn's order of coordinates, with its duality gap and its gap safe screening
// (Ndiaye et al., 2017). Q is a fold's Gram matrix and q its product with the target.
//
// A block takes one path, and a sweep goes a tile of 32 coordinates at a time. The first warp takes
// the tile's steps one after another, with a coordinate in each lane and the tile's own part of Q
// in shared memory. It skips those that stay where they are. The whole block then adds the steps'
// rows of Q to Q w. A block returns between two sweeps once it has done `max_work`, and the next
// launch goes on from there.
//
//   grams      in      [folds][n_features + 1][n_features], Q and then q
//   squares    in      [folds], the target's squared norm
//   penalties  in      [paths][n_alphas][2], l1 and l2; each fold has `paths_per_fold` in a row
//   seeds      in      [paths][n_alphas], for random coordinates, or null for cyclic ones
//   work       in/out  see PathWork
//   coefs      out     [paths][n_alphas][n_features]
//   gaps       out     [paths][n_alphas]
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

// A thread has so many rows times columns of Q on their way at once, since latency is their cost.
constexpr int TILE = WARP_SIZE, ROWS_IN_FLIGHT = 16, COLUMNS_IN_FLIGHT = 4;
constexpr double EPSILON = 0x1p-52;

// Which coordinates the screening looks at after a sweep. Without it, no solve ends before one.
enum Screening { NONE, OF_ALL, OF_ACTIVE };

struct PathSettings {
  int64 n_features, n_alphas, paths_per_fold, max_iter;
  double tol;
  int64 positive, screening;
  int64 max_work;  // in entries of Q that a launch may read
};

// All zeros at first.
struct PathWork {
  double* vectors;  // [paths][2][n_features]: w and Q w
  int* active;      // [paths][n_features], the coordinates that screening has left
  int64* progress;  // [paths][4]: solutions found, sweeps since, active coordinates, generator
};

struct Path {
  int n_features;
  const double *Q, *q;
  double *w, *Qw;
  int* active;
  double squares, l1, l2;
  bool positive;
};

// The terms of the duality gap. All are sums, but for the last.
enum Term { Q_DOT_W, QUADRATIC, L1_NORM, L2_SQUARES, GRADIENT, LARGEST, N_TERMS };

// What the warps tell each other.
struct BlockScratch {
  double tile[TILE][TILE], steps[BLOCK_THREADS], terms[WARPS][N_TERMS];
  int coordinates[TILE], moved[BLOCK_THREADS], n_steps;
  bool is_settled;
};

struct Gap {
  double size, dual_norm;
};

// Adds the scratch's steps to Q w, between two barriers. Returns their number.
DEVICE int apply_steps(const Path& path, const BlockScratch& scratch) {
  __syncthreads();
  const int n_steps = scratch.n_steps, n_features = path.n_features;
  for (int i = threadIdx.x; n_steps && i < n_features; i += COLUMNS_IN_FLIGHT * BLOCK_THREADS) {
    double sums[COLUMNS_IN_FLIGHT];
    bool exists[COLUMNS_IN_FLIGHT];
#pragma unroll
    for (int c = 0; c < COLUMNS_IN_FLIGHT; ++c) {
      exists[c] = i + c * BLOCK_THREADS < n_features;
      sums[c] = exists[c] ? path.Qw[i + c * BLOCK_THREADS] : 0.0;
    }
    for (int first = 0; first < n_steps; first += ROWS_IN_FLIGHT) {
      double entries[ROWS_IN_FLIGHT][COLUMNS_IN_FLIGHT];
#pragma unroll
      for (int k = 0; k < ROWS_IN_FLIGHT; ++k) {
        const double* row = path.Q + (int64)scratch.moved[min(first + k, n_steps - 1)] * n_features;
#pragma unroll
        for (int c = 0; c < COLUMNS_IN_FLIGHT; ++c) {
          entries[k][c] = exists[c] && first + k < n_steps ? row[i + c * BLOCK_THREADS] : 0.0;
        }
      }
#pragma unroll
      for (int k = 0; k < ROWS_IN_FLIGHT; ++k) {
        const double step = scratch.steps[min(first + k, n_steps - 1)];
#pragma unroll
        for (int c = 0; c < COLUMNS_IN_FLIGHT; ++c) sums[c] += step * entries[k][c];
      }
    }
#pragma unroll
    for (int c = 0; c < COLUMNS_IN_FLIGHT; ++c) {
      if (exists[c]) path.Qw[i + c * BLOCK_THREADS] = sums[c];
    }
  }
  __syncthreads();
  return n_steps;
}

DEVICE double correlation_at(const Path& path, int j) {
  return path.q[j] - path.Qw[j] - path.l2 * path.w[j];
}

// With `rounds`, a gap within rounding is zero.
DEVICE Gap duality_gap(const Path& path, BlockScratch& scratch, bool rounds) {
  double terms[N_TERMS] = {};
  terms[LARGEST] = -INF;
  __syncthreads();
#pragma unroll 4
  for (int j = threadIdx.x; j < path.n_features; j += BLOCK_THREADS) {
    const double w = path.w[j], q = path.q[j], Qw = path.Qw[j], own = correlation_at(path, j);
    terms[Q_DOT_W] += q * w;
    terms[QUADRATIC] += w * Qw;
    terms[L1_NORM] += fabs(w);
    terms[L2_SQUARES] += w * w;
    terms[GRADIENT] += (q - Qw) * (q - Qw);
    terms[LARGEST] = fmax(terms[LARGEST], path.positive ? own : fabs(own));
  }
#pragma unroll
  for (int t = 0; t < N_TERMS; ++t) {
    const double of_warp = t == LARGEST ? warp_max(terms[t]) : warp_sum(terms[t]);
    if (LANE == 0) scratch.terms[WARP_ID][t] = of_warp;
  }
  __syncthreads();
#pragma unroll
  for (int t = 0; t < N_TERMS; ++t) {
    terms[t] = scratch.terms[0][t];
    for (int warp = 1; warp < WARPS; ++warp) {
      const double other = scratch.terms[warp][t];
      terms[t] = t == LARGEST ? fmax(terms[t], other) : terms[t] + other;
    }
  }
  const double residuals = path.squares + terms[QUADRATIC] - 2 * terms[Q_DOT_W];
  const double smooth = (residuals + path.l2 * terms[L2_SQUARES]) / 2;
  const double primal = smooth + path.l1 * terms[L1_NORM];
  const double explained = path.squares - terms[Q_DOT_W];
  double gap;
  if (path.l1 > 0) {
    const double scale = terms[LARGEST] > path.l1 ? path.l1 / terms[LARGEST] : 1.0;
    gap = primal - (scale * explained - scale * scale * smooth);
  } else {  // no multiple of the residuals is feasible, and least squares has no gap at all
    gap = terms[GRADIENT];
    if (path.l2 > 0) gap = primal - (explained - residuals / 2 - gap / (2 * path.l2));
  }
  return {rounds && fabs(gap) <= 2 * EPSILON * primal ? 0.0 : gap, terms[LARGEST]};
}

// Keeps those active coordinates that can be nonzero at the optimum, and returns their number.
DEVICE int screen(const Path& path, BlockScratch& scratch, Gap gap, int n_active) {
  const double radius = sqrt(2 * (fabs(gap.size) + 4 * EPSILON * path.squares)) / path.l1;
  const double scale = fmax(path.l1, gap.dual_norm);
  // Zeroing a coordinate changes the correlations, and all are judged by those of the gap.
  for (int i = threadIdx.x; i < n_active; i += BLOCK_THREADS) {
    const int j = path.active[i];
    const double diagonal = path.Q[(int64)j * path.n_features + j];
    const double distance = (1 - fabs(correlation_at(path, j) / scale)) / sqrt(diagonal + path.l2);
    if (!(diagonal != 0 && distance <= radius)) path.active[i] = ~j;
  }
  int n_kept = 0;
  for (int first = 0; first < n_active; first += BLOCK_THREADS) {
    const bool is_listed = first + (int)threadIdx.x < n_active;
    const int j = is_listed ? path.active[first + threadIdx.x] : 0;
    const bool keeps = is_listed && j >= 0, zeroes = j < 0 && path.w[~j] != 0;
    int counts;  // both in one scan
    const int before = block_scan(keeps | zeroes << 16, counts);
    if (keeps) path.active[n_kept + (before & 0xffff)] = j;
    if (zeroes) {
      scratch.moved[before >> 16] = ~j;
      scratch.steps[before >> 16] = -path.w[~j];
      path.w[~j] = 0;
    }
    n_kept += counts & 0xffff;
    if (threadIdx.x == 0) scratch.n_steps = counts >> 16;
    apply_steps(path, scratch);
  }
  return n_kept;
}

DEVICE int activate_all(const Path& path) {
  for (int j = threadIdx.x; j < path.n_features; j += BLOCK_THREADS) path.active[j] = j;
  __syncthreads();
  return path.n_features;
}

// scikit-learn's generator: Marsaglia's xorshift, without its top bit.
DEVICE unsigned next_random(unsigned& state) {
  if (!state) state = 1;
  state ^= state << 13;
  state ^= state >> 17;
  state ^= state << 5;
  return state & 0x7fffffffu;
}

// The first warp's steps in one tile, where a random coordinate can come more than once.
// It raises each lane's largest step and largest coefficient.
DEVICE void descend_tile(
    const Path& path, BlockScratch& scratch, int size, double w, double correlation,
    double& max_step, double& max_size) {
  const int j = scratch.coordinates[LANE];
  const double diagonal = LANE < size ? scratch.tile[LANE][LANE] : 0.0;
  const double inverse = diagonal != 0 ? 1 / (diagonal + path.l2) : 0.0;
  int n_steps = 0;
  __syncwarp();
  for (int next = 0; next < size;) {
    const double unshrunk = correlation + w * diagonal;
    const double shrunk =
        fmax(unshrunk - path.l1, 0.0) + (path.positive ? 0.0 : fmin(unshrunk + path.l1, 0.0));
    const double proposal = shrunk * inverse;
    const unsigned moving =
        __ballot_sync(FULL_MASK, LANE >= next && diagonal != 0 && proposal != w);
    if (!moving) break;
    const int lane = __ffs(moving) - 1;
    const double step = __shfl_sync(FULL_MASK, proposal - w, lane);
    const double value = __shfl_sync(FULL_MASK, proposal, lane);
    correlation -= step * scratch.tile[lane][LANE];
    if (LANE >= lane && scratch.coordinates[lane] == j) w = value;
    if (LANE == 0) {
      scratch.moved[n_steps] = scratch.coordinates[lane];
      scratch.steps[n_steps] = step;
      path.w[scratch.coordinates[lane]] = value;
    }
    max_step = fmax(max_step, fabs(step));
    ++n_steps;
    next = lane + 1;
  }
  if (diagonal != 0) max_size = fmax(max_size, fabs(w));
  if (LANE == 0) scratch.n_steps = n_steps;
}

// Visits `n_active` coordinates, and tells whether none moved by over `tol` times the largest.
// Only the first warp advances the generator, which is null for the cyclic order.
DEVICE bool sweep(
    const Path& path, BlockScratch& scratch, int n_active, unsigned* generator, double tol,
    int64& work_done) {
  double max_step = 0, max_size = 0;
  for (int first = 0; first < n_active; first += TILE) {
    const int size = min(TILE, n_active - first);
    if (WARP_ID == 0) {
      int place = first + min(LANE, size - 1);
      for (int k = 0; generator && k < size; ++k) {
        const unsigned drawn = next_random(*generator);
        if (LANE == k) place = drawn % n_active;
      }
      scratch.coordinates[LANE] = path.active[place];
    }
    __syncthreads();
    const int j = scratch.coordinates[LANE];
    const double w = path.w[j], correlation = path.q[j] - path.Qw[j];
    double entries[TILE / WARPS];
#pragma unroll
    for (int k = 0; k < TILE / WARPS; ++k) {
      entries[k] = path.Q[(int64)scratch.coordinates[WARP_ID + k * WARPS] * path.n_features + j];
    }
#pragma unroll
    for (int k = 0; k < TILE / WARPS; ++k) scratch.tile[WARP_ID + k * WARPS][LANE] = entries[k];
    __syncthreads();
    if (WARP_ID == 0) descend_tile(path, scratch, size, w, correlation, max_step, max_size);
    // A step's own latency is worth about a thousand entries.
    work_done += (apply_steps(path, scratch) + 8) * (int64)(path.n_features + 1024);
  }
  __syncthreads();
  if (WARP_ID == 0) {
    max_size = warp_max(max_size);
    if (LANE == 0) scratch.is_settled = max_size == 0 || max_step / max_size <= tol;
  }
  __syncthreads();
  return scratch.is_settled;
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) descend_paths(
    const double* __restrict__ grams, const double* __restrict__ squares,
    const double* __restrict__ penalties, const int64* __restrict__ seeds, PathSettings settings,
    PathWork work, double* coefs, double* gaps) {
  __shared__ BlockScratch scratch;
  const int64 n_features = settings.n_features, number = blockIdx.x;
  const int64 fold = number / settings.paths_per_fold;
  Path path;
  path.n_features = n_features;
  path.Q = grams + fold * (n_features + 1) * n_features;
  path.q = path.Q + n_features * n_features;
  path.w = work.vectors + number * 2 * n_features;
  path.Qw = path.w + n_features;
  path.active = work.active + number * n_features;
  path.squares = squares[fold];
  path.positive = settings.positive;

  int64* progress = work.progress + number * 4;
  int64 n_solved = progress[0], n_sweeps = progress[1], work_done = 0;
  int n_active = progress[2];
  unsigned generator = progress[3];
  const double max_gap = settings.tol * path.squares;
  while (n_solved < settings.n_alphas && work_done < settings.max_work) {
    const int64 solve = number * settings.n_alphas + n_solved;
    path.l1 = penalties[2 * solve];
    path.l2 = penalties[2 * solve + 1];
    const bool screens = settings.screening != NONE && path.l1 > 0;
    Gap gap = {};
    bool is_solved = false;
    work_done += 32 * (n_features + 1024);
    if (n_sweeps == 0) {
      n_active = activate_all(path);
      if (seeds) generator = seeds[solve];
      if (settings.screening != NONE) {
        gap = duality_gap(path, scratch, false);
        is_solved = 0 <= gap.size && gap.size <= max_gap;
        if (screens && !is_solved) n_active = screen(path, scratch, gap, n_active);
      }
    }
    if (!is_solved) {
      const bool is_settled =
          sweep(path, scratch, n_active, seeds ? &generator : nullptr, settings.tol, work_done);
      const bool is_last = ++n_sweeps == settings.max_iter;
      if (is_settled || is_last) {
        gap = duality_gap(path, scratch, true);
        is_solved = gap.size <= max_gap || is_last;
        if (screens && !(gap.size <= max_gap)) {
          if (settings.screening == OF_ALL) n_active = activate_all(path);
          n_active = screen(path, scratch, gap, n_active);
        }
      }
    }
    if (is_solved) {
      for (int j = threadIdx.x; j < n_features; j += BLOCK_THREADS) {
        coefs[solve * n_features + j] = path.w[j];
      }
      if (threadIdx.x == 0) gaps[solve] = gap.size;
      ++n_solved;
      n_sweeps = 0;
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    progress[0] = n_solved;
    progress[1] = n_sweeps;
    progress[2] = n_active;
    progress[3] = generator;
  }
}
