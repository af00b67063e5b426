// Takes one step of gradient descent on t-SNE's Kullback-Leibler divergence, as scikit-learn does.
// With w and v as in student_t.cuh, R and Z as in repulsive_forces.cu, and e the exaggeration:
//
//   KL  = sum_ij e p_ij ln(e p_ij / q_ij),  q_ij = w_ij / Z
//   g_i = 2 (v + 1) / v * (e sum_j p_ij w_ij (y_i - y_j) - R_i / Z)
//
// and then for each coordinate:
//
//   gain   = max(update * g < 0 ? gain + 0.2 : gain * 0.8, MIN_GAIN)
//   update = momentum * update - learning_rate * gain * g
//   y      = y + update
//
// A warp takes one point, or where there are few points a single thread does.
//
//   values, indices, indptr  in      p, [n_points][n_points] as CSR, or dense if `indptr` is null
//   force_partials           in      [n_points][n_force_partials] of R
//   z_partials               in      [n_z_partials] of Z
//   positions                in      [n_points] y, rounded to `real`
//   state                    in/out  [n_points][3][N_COMPONENTS] y, the updates and the gains
//   new_positions            out     [n_points] the new y, rounded to `real`
//   statistics               out     [n_points][2] the point's share of KL before the step, and of
//                                    |gain * g|^2; or null
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "student_t.cuh"

constexpr double EPSILON = 2.220446049250313e-16, MIN_GAIN = 0.01;
constexpr double GRADIENT_SCALE = 2.0 * (DEGREES_OF_FREEDOM + 1) / DEGREES_OF_FREEDOM;

struct StepParameters {
  int64 n_points;
  // 1 or WARP_SIZE.
  int64 threads_per_row;
  int64 n_force_partials, n_z_partials;
  double exaggeration, momentum, learning_rate;
  // In the logarithm, smaller probabilities are raised to this.
  double min_probability;
};

extern "C" __global__ void tsne_gradient_step(
    const real* __restrict__ values, const int* __restrict__ indices,
    const int64* __restrict__ indptr, const Vector* __restrict__ force_partials,
    const double* __restrict__ z_partials, const Vector* __restrict__ positions,
    StepParameters step, double* state, Vector* new_positions, double* statistics) {
  const int64 stride = step.threads_per_row, point = GLOBAL_THREAD / stride;
  const int rank = GLOBAL_THREAD % stride;
  if (point >= step.n_points) return;
  const auto row_sum = [&](double value) { return stride == 1 ? value : warp_sum(value); };
  double z = 0, divergence = 0, repulsion[N_COMPONENTS] = {}, squared_norm = 0;
#pragma unroll 4
  for (int64 i = rank; i < step.n_z_partials; i += stride) z += z_partials[i];
  z = fmax(row_sum(z), EPSILON);
  for (int64 i = rank; i < step.n_force_partials; i += stride) {
    for (int d = 0; d < N_COMPONENTS; ++d) {
      repulsion[d] += force_partials[point * step.n_force_partials + i].at[d];
    }
  }

  const RowView<real> row = MatrixView<real>{values, indices, indptr, step.n_points}.row(point);
  const Vector position = positions[point];
  real attraction[N_COMPONENTS] = {};
  for (int i = rank; i < row.size; i += stride) {
    Vector difference;
    const real w = student_t(position, positions[row.column(i)], difference), p = row.values[i];
    for (int d = 0; d < N_COMPONENTS; ++d) attraction[d] += p * w * difference.at[d];
    if (statistics) {
      const double exaggerated = p * step.exaggeration;
      divergence += exaggerated * log(fmax(exaggerated, step.min_probability) /
                                      fmax(w / z, step.min_probability));
    }
  }
  for (int d = 0; d < N_COMPONENTS; ++d) {
    const double gradient =
        row_sum(step.exaggeration * attraction[d] - repulsion[d] / z) * GRADIENT_SCALE;
    if (rank) continue;
    double* coordinate = state + point * 3 * N_COMPONENTS + d;
    double& update = coordinate[N_COMPONENTS];
    double& gain = coordinate[2 * N_COMPONENTS];
    gain = fmax(update * gradient < 0 ? gain + 0.2 : gain * 0.8, MIN_GAIN);
    update = step.momentum * update - step.learning_rate * gain * gradient;
    *coordinate += update;
    new_positions[point].at[d] = *coordinate;
    squared_norm += gain * gradient * gain * gradient;
  }
  if (!statistics) return;
  divergence = row_sum(divergence);
  if (rank == 0) {
    statistics[2 * point] = divergence;
    statistics[2 * point + 1] = squared_norm;
  }
}
