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

constexpr int TILE = WARP_SIZE, LOADS_IN_FLIGHT = 16;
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
  double* vectors;  // [paths][3][n_features]: w, Q w, and the correlations q - Q w - l2 w
  int* active;      // [paths][n_features], the coordinates that screening has left
  int64* progress;  // [paths][4]: solutions found, sweeps since, active coordinates, generator
};

struct Path {
  int n_features;
  const double *Q, *q;
  double *w, *Qw, *correlations;
  int* active;
  double squares, l1, l2;
  bool positive;
};

// What the first warp tells the others.
struct BlockScratch {
  double tile[TILE][TILE], steps[TILE];
  int coordinates[TILE], moved[TILE], n_steps, n_active;
  double gap, dual_norm;
  bool is_settled;
};

// Adds the scratch's steps to Q w, between two barriers. Returns their number.
DEVICE int apply_steps(const Path& path, const BlockScratch& scratch) {
  __syncthreads();
  const int n_steps = scratch.n_steps;
  for (int i = threadIdx.x; n_steps && i < path.n_features; i += BLOCK_THREADS) {
    double sum = path.Qw[i];
    for (int first = 0; first < n_steps; first += LOADS_IN_FLIGHT) {
      double entries[LOADS_IN_FLIGHT];
#pragma unroll
      for (int k = 0; k < LOADS_IN_FLIGHT; ++k) {
        entries[k] =
            path.Q[(int64)scratch.moved[min(first + k, n_steps - 1)] * path.n_features + i];
      }
#pragma unroll
      for (int k = 0; k < LOADS_IN_FLIGHT; ++k) {
        if (first + k < n_steps) sum += scratch.steps[first + k] * entries[k];
      }
    }
    path.Qw[i] = sum;
  }
  __syncthreads();
  return n_steps;
}

// Also leaves the correlations and the dual norm. With `rounds`, a gap within rounding is zero.
DEVICE double duality_gap(const Path& path, BlockScratch& scratch, bool rounds) {
  __syncthreads();
  if (WARP_ID == 0) {
    double q_dot_w = 0, quadratic = 0, l1_norm = 0, l2_squares = 0, gradient = 0, largest = -INF;
#pragma unroll 4
    for (int j = LANE; j < path.n_features; j += WARP_SIZE) {
      const double w = path.w[j], q = path.q[j], Qw = path.Qw[j];
      const double correlation = q - Qw - path.l2 * w;
      path.correlations[j] = correlation;
      q_dot_w += q * w;
      quadratic += w * Qw;
      l1_norm += fabs(w);
      l2_squares += w * w;
      gradient += (q - Qw) * (q - Qw);
      largest = fmax(largest, path.positive ? correlation : fabs(correlation));
    }
    q_dot_w = warp_sum(q_dot_w);
    const double residuals = path.squares + warp_sum(quadratic) - 2 * q_dot_w;
    const double smooth = (residuals + path.l2 * warp_sum(l2_squares)) / 2;
    const double primal = smooth + path.l1 * warp_sum(l1_norm), explained = path.squares - q_dot_w;
    double gap;
    if (path.l1 > 0) {
      largest = warp_max(largest);
      const double scale = largest > path.l1 ? path.l1 / largest : 1.0;
      gap = primal - (scale * explained - scale * scale * smooth);
    } else {  // no multiple of the residuals is feasible, and least squares has no gap at all
      gap = warp_sum(gradient);
      if (path.l2 > 0) gap = primal - (explained - residuals / 2 - gap / (2 * path.l2));
    }
    if (LANE == 0) {
      scratch.gap = rounds && fabs(gap) <= 2 * EPSILON * primal ? 0.0 : gap;
      scratch.dual_norm = largest;
    }
  }
  __syncthreads();
  return scratch.gap;
}

// Keeps those active coordinates that can be nonzero at the optimum, and returns their number.
DEVICE int screen(const Path& path, BlockScratch& scratch, int n_active) {
  const double radius = sqrt(2 * (fabs(scratch.gap) + 4 * EPSILON * path.squares)) / path.l1;
  const double scale = fmax(path.l1, scratch.dual_norm);
  int n_kept = 0;
  for (int first = 0; first < n_active; first += TILE) {
    if (WARP_ID == 0) {
      const bool is_listed = first + LANE < n_active;
      const int j = is_listed ? path.active[first + LANE] : 0;
      const double diagonal = path.Q[(int64)j * path.n_features + j], w = path.w[j];
      const double distance = (1 - fabs(path.correlations[j] / scale)) / sqrt(diagonal + path.l2);
      const bool keeps = is_listed && diagonal != 0 && distance <= radius;
      const bool zeroes = is_listed && !keeps && w != 0;
      const unsigned kept = __ballot_sync(FULL_MASK, keeps), before = (1u << LANE) - 1;
      const unsigned zeroed = __ballot_sync(FULL_MASK, zeroes);
      __syncwarp();
      if (keeps) path.active[n_kept + __popc(kept & before)] = j;
      if (zeroes) {
        scratch.moved[__popc(zeroed & before)] = j;
        scratch.steps[__popc(zeroed & before)] = -w;
        path.w[j] = 0;
      }
      n_kept += __popc(kept);
      if (LANE == 0) scratch.n_steps = __popc(zeroed), scratch.n_active = n_kept;
    }
    apply_steps(path, scratch);
  }
  return n_active ? scratch.n_active : 0;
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
    const Path& path, BlockScratch& scratch, int size, double& max_step, double& max_size) {
  const int j = scratch.coordinates[LANE];
  const double diagonal = LANE < size ? scratch.tile[LANE][LANE] : 0.0;
  const double inverse = diagonal != 0 ? 1 / (diagonal + path.l2) : 0.0;
  double w = path.w[j], correlation = path.q[j] - path.Qw[j];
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
#pragma unroll
    for (int k = 0; k < TILE / WARPS; ++k) {
      const int row = WARP_ID + k * WARPS;
      scratch.tile[row][LANE] =
          path.Q[(int64)scratch.coordinates[row] * path.n_features + scratch.coordinates[LANE]];
    }
    __syncthreads();
    if (WARP_ID == 0) descend_tile(path, scratch, size, max_step, max_size);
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
  path.w = work.vectors + number * 3 * n_features;
  path.Qw = path.w + n_features;
  path.correlations = path.Qw + n_features;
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
    double gap = 0;
    bool is_solved = false;
    work_done += 32 * (n_features + 1024);
    if (n_sweeps == 0) {
      n_active = activate_all(path);
      if (seeds) generator = seeds[solve];
      if (settings.screening != NONE) {
        gap = duality_gap(path, scratch, false);
        is_solved = 0 <= gap && gap <= max_gap;
        if (screens && !is_solved) n_active = screen(path, scratch, n_active);
      }
    }
    if (!is_solved) {
      const bool is_settled =
          sweep(path, scratch, n_active, seeds ? &generator : nullptr, settings.tol, work_done);
      const bool is_last = ++n_sweeps == settings.max_iter;
      if (is_settled || is_last) {
        gap = duality_gap(path, scratch, true);
        is_solved = gap <= max_gap || is_last;
        if (screens && !(gap <= max_gap)) {
          if (settings.screening == OF_ALL) n_active = activate_all(path);
          n_active = screen(path, scratch, n_active);
        }
      }
    }
    if (is_solved) {
      for (int j = threadIdx.x; j < n_features; j += BLOCK_THREADS) {
        coefs[solve * n_features + j] = path.w[j];
      }
      if (threadIdx.x == 0) gaps[solve] = gap;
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
