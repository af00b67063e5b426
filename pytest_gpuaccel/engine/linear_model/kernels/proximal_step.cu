// A step of proximal.py, in phases, between which the host multiplies by the data and never waits.
// Threads stride over the columns or the rows. A block leaves its sums in its own book, and in the
// next phase each block adds up all of them in the same order, and so decides alike.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"

enum Phase { BEGIN_ROUND, PROPOSE, MEASURE, DECIDE };

struct Book {
  double curvature, momentum;
  double allowed, uphill, offset;  // from PROPOSE
  double bend;                     // from MEASURE
  double push;                     // from the other two
};

DEVICE double total_of(const Book* books, double Book::* field) {
  double total;
  block_scan(threadIdx.x < gridDim.x ? books[threadIdx.x].*field : 0.0, total);
  return total;
}

DEVICE void enter(Book* books, double Book::* field, double own) {
  double total;
  block_scan(own, total);
  if (threadIdx.x == 0) books[blockIdx.x].*field = total;
}

// `point`, `ahead` and `moved` each hold the coefficients, then their image in the rows. `product`
// is the uncentred data's: with `pushes` for PROPOSE, and with the moved coefficients for MEASURE.
extern "C" __global__ void proximal_step(
    int64 phase, const double* __restrict__ product, int64 columns, int64 rows,
    const double* __restrict__ means, const double* __restrict__ lengths,
    const double* __restrict__ roots, const double* __restrict__ target, double lasso, double ridge,
    int64 positive, double* point, double* ahead, double* moved, double* pushes, Book* books) {
  const int64 stride = (int64)gridDim.x * BLOCK_THREADS;
  double curvature = books[blockIdx.x].curvature, momentum = books[blockIdx.x].momentum;

  if (phase == PROPOSE) {
    const double push = total_of(books, &Book::push);
    double allowed = 0, uphill = 0, offset = 0;
    for (int64 i = GLOBAL_THREAD; i < columns; i += stride) {
      const double stiffness = curvature * lengths[i];
      const double free = ahead[i] * stiffness + (product[i] - means[i] * push);
      const double shrunk = fmax(free - lasso, 0.0) + (positive ? 0 : fmin(free + lasso, 0.0));
      const double next = moved[i] = shrunk / (stiffness + ridge), step = next - ahead[i];
      allowed += step * lengths[i] * step;
      uphill += step * lengths[i] * (point[i] - next);
      offset += means[i] * next;
    }
    enter(books, &Book::allowed, allowed);
    enter(books, &Book::uphill, uphill);
    enter(books, &Book::offset, offset);
    return;
  }

  if (phase == MEASURE) {
    const double offset = total_of(books, &Book::offset);
    double bend = 0;
    for (int64 i = GLOBAL_THREAD; i < rows; i += stride) {
      const double change =
          (moved[columns + i] = (product[i] - offset) * roots[i]) - ahead[columns + i];
      bend += change * change;
    }
    return enter(books, &Book::bend, bend);
  }

  bool is_taken = false;
  double carried = 0;
  if (phase == BEGIN_ROUND) {
    curvature = fmax(curvature / 2, 1.0);
  } else {
    const double bend = total_of(books, &Book::bend), allowed = total_of(books, &Book::allowed);
    // No scaled column is longer than 1, which bounds the curvature.
    is_taken = !(bend > curvature * allowed) || curvature >= columns;
    if (is_taken) {
      const double earlier = total_of(books, &Book::uphill) > 0 ? 1 : momentum;
      momentum = (1 + sqrt(1 + 4 * earlier * earlier)) / 2;
      carried = (earlier - 1) / momentum;
    } else {
      curvature *= 2;
    }
  }
  double push = 0;
  for (int64 i = GLOBAL_THREAD; i < columns + rows; i += stride) {
    if (is_taken) ahead[i] = moved[i] + carried * (moved[i] - point[i]), point[i] = moved[i];
    if (i >= columns)
      push += pushes[i - columns] = (target[i - columns] - ahead[i]) * roots[i - columns];
  }
  enter(books, &Book::push, push);  // past its barriers, every thread has read the book
  if (threadIdx.x == 0)
    books[blockIdx.x].curvature = curvature, books[blockIdx.x].momentum = momentum;
}
