// Steps of the incremental SVD, one after another in one block. Each stacks the kept rows on a
// batch, and rotates pairs of rows until all are orthogonal: the one-sided Jacobi method. The rows
// are then the singular values times the right vectors, and the longest are kept.
//   kept     in/out  [n_kept][width], longest first. NaN after an overflow or too many sweeps
//   batches  in      [n_batches][height][width], where width is at most BLOCK_THREADS
//   stack    scratch [n_kept + height][width]
//   vectors  scratch [width][width]
#include "device/prelude.cuh"
#include "triangulate.cuh"

constexpr int MAX_SWEEPS = 60;
// Pairs with a greater cosine than the first are rotated, and than the second need another sweep.
constexpr double ORTHOGONAL = 2e-16, SETTLED = 1e-13;
// A row with this share of all the squares is only rounding, and would never settle.
constexpr double NEGLIGIBLE = 1e-36;

// Here and below, `vectors` is [length][count]. It ends with a barrier.
DEVICE void measure(const double* vectors, int count, int length, double* squares) {
  if ((int)threadIdx.x < count) {
    double sum = 0;
    for (int i = threadIdx.x; i < length * count; i += count) sum += vectors[i] * vectors[i];
    squares[threadIdx.x] = sum;
  }
  __syncthreads();
}

// Rotates every pair once, in the rounds of a tournament. Returns whether all had settled.
DEVICE bool sweep(double* vectors, int count, int length, double negligible) {
  __shared__ double sums[3][BLOCK_THREADS];
  __shared__ int n_moved;
  const int n_pairs = (count + 1) / 2, n_rounds = 2 * n_pairs - 1;
  const Place place(n_pairs, length);
  const int first = place.part * count, end = length * count, step = place.n_parts * count;
  if (threadIdx.x == 0) n_moved = 0;
  bool has_moved = false;
  for (int turn = 0; turn < n_rounds; ++turn) {
    const int p = (turn + place.item) % n_rounds;
    const int q = place.item ? (turn + n_rounds - place.item) % n_rounds : n_rounds;
    const bool plays = place.has_work() && q < count;
    double pp = 0, qq = 0, pq = 0;
    if (plays) {
#pragma unroll 4
      for (int i = first; i < end; i += step) {
        const double a = vectors[i + p], b = vectors[i + q];
        pp += a * a, qq += b * b, pq += a * b;
      }
    }
    sums[0][threadIdx.x] = pp, sums[1][threadIdx.x] = qq, sums[2][threadIdx.x] = pq;
    __syncthreads();
    if (plays) {
      pp = place.total(sums[0], place.item), qq = place.total(sums[1], place.item);
      pq = place.total(sums[2], place.item);
      const double lengths = sqrt(pp) * sqrt(qq);
      if (fmin(pp, qq) > negligible && fabs(pq) > ORTHOGONAL * lengths) {
        has_moved |= fabs(pq) > SETTLED * lengths;
        const double cotangent = (qq - pp) / (2 * pq);  // of twice the angle
        const double root = sqrt(1 + cotangent * cotangent);
        const double tangent = 1 / (cotangent < 0 ? cotangent - root : cotangent + root);
        const double cosine = 1 / sqrt(1 + tangent * tangent), sine = cosine * tangent;
#pragma unroll 4
        for (int i = first; i < end; i += step) {
          const double a = vectors[i + p], b = vectors[i + q];
          vectors[i + p] = cosine * a - sine * b, vectors[i + q] = sine * a + cosine * b;
        }
      }
    }
    __syncthreads();
  }
  if (has_moved) atomicAdd(&n_moved, 1);
  __syncthreads();
  const bool has_settled = n_moved == 0;
  __syncthreads();
  return has_settled;
}

extern "C" __global__ void absorb_batches(
    double* kept, int64 n_kept, int64 width, const double* batches, int64 n_batches, int64 height,
    double* stack, double* vectors) {
  __shared__ double squares[BLOCK_THREADS];
  __shared__ int longest[BLOCK_THREADS];
  const int thread = threadIdx.x, length = width, n_rows = n_kept + height;
  const int count = min(n_rows, length), n_old = n_kept * width;
  for (int64 batch = 0; batch < n_batches; ++batch) {
    const double* rows = batches + batch * height * width;
    for (int i = thread; i < n_rows * length; i += BLOCK_THREADS) {
      const double value = i < n_old ? kept[i] : rows[i - n_old];
      if (n_rows > length)
        stack[i] = value;
      else
        vectors[i % length * count + i / length] = value;
    }
    __syncthreads();
    if (n_rows > length) triangulate(stack, n_rows, length, vectors, 1, count);

    measure(vectors, count, length, squares);
    double total = 0;
    for (int i = 0; i < count; ++i) total += squares[i];
    bool has_settled = false;
    for (int n = 0; n < MAX_SWEEPS && total < INF && !has_settled; ++n)
      has_settled = sweep(vectors, count, length, NEGLIGIBLE * total);
    if (!has_settled) {
      if (thread == 0) kept[0] = NOT_A_NUMBER;
      return;
    }

    measure(vectors, count, length, squares);
    if (thread < count) {
      int rank = 0;
      for (int i = 0; i < count; ++i)
        rank += squares[i] > squares[thread] || (squares[i] == squares[thread] && i < thread);
      longest[rank] = thread;
    }
    __syncthreads();
    for (int i = thread; i < n_old; i += BLOCK_THREADS)
      kept[i] = vectors[i % length * count + longest[i / length]];
    __syncthreads();
  }
}
