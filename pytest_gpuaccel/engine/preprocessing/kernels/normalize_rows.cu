// Divides each row, dense or sparse, by its norm, unless that is under `least`.
// A team of adjacent threads takes a row. Blocks do not cooperate.
#include "device/prelude.cuh"

enum Norm { L1, L2, MAX };

extern "C" __global__ void normalize_rows(
    real* values, const int64* starts, int64 rows, int64 width, int64 norm, double least,
    int64 team) {
  const int64 row = min(GLOBAL_THREAD / team, rows - 1);
  const int64 first = (starts ? starts[row] : row * width) + GLOBAL_THREAD % team;
  // Spare threads stay, with nothing to do, because every thread of a warp must reach the shuffles.
  const int64 end = GLOBAL_THREAD / team >= rows ? 0 : starts ? starts[row + 1] : (row + 1) * width;
  const auto joined = [&](double a, double b) { return norm == MAX ? fmax(a, b) : a + b; };
  double size = 0;
  for (int64 i = first; i < end; i += team) {
    const double value = fabs((double)values[i]);
    size = joined(size, norm == L2 ? value * value : value);
  }
  for (int flip = team / 2; flip; flip /= 2)
    size = joined(size, __shfl_xor_sync(FULL_MASK, size, flip));
  if (norm == L2) size = sqrt(size);
  if (size == 0 || size < least) return;
  for (int64 i = first; i < end; i += team) values[i] /= size;
}
