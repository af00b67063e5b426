// Coordinate descent on one factor F of NMF, with the other one, A, fixed. For each component t in
// turn, each entry takes the exact step
//
//   F[t] = max(0, F[t] - gradient / (gram[t][t] + l2))
//   gradient = gram[t] . F + l2 F[t] + l1 - products[t]
//
// A thread takes one column of F. Blocks do not cooperate. It does nothing once the fit has
// stopped.
//   factor      in/out  [n_components][n_columns]
//   products    in      [n_components][n_columns], A times the data
//   gram        in      [n_components][n_components], A times its transpose
//   order       in      [n_steps], the components to update
//   violations  in/out  [blocks], to which each adds the sizes of its projected gradients
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "progress.cuh"

struct Penalty {
  double l1, l2;
};

extern "C" __global__ void sweep_coordinates(
    real* __restrict__ factor, int64 n_components, int64 n_columns,
    const real* __restrict__ products, const real* __restrict__ gram, Penalty penalty,
    const int64* __restrict__ order, int64 n_steps, const double* __restrict__ progress,
    double* violations) {
  if (progress[HAS_STOPPED]) return;
  const int64 column = GLOBAL_THREAD;
  const real l1 = penalty.l1, l2 = penalty.l2;
  double violation = 0;
  for (int64 step = 0; step < n_steps && column < n_columns; ++step) {
    const int64 t = order[step], own = t * n_columns + column;
    const real* weights = gram + t * n_components;
    const real value = factor[own], curvature = weights[t] + l2;
    real gradient = l1 - products[own] + l2 * value;
#pragma unroll 8
    for (int64 r = 0; r < n_components; ++r)
      gradient += weights[r] * factor[r * n_columns + column];
    if (value != 0 || gradient < 0) violation += gradient < 0 ? -gradient : gradient;
    if (curvature != 0) {
      const real moved = value - gradient / curvature;
      factor[own] = moved > 0 ? moved : 0;
    }
  }
  double total;
  block_scan(violation, total);
  if (threadIdx.x == 0) violations[blockIdx.x] += total;
}
