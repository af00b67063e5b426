// Computes partial sums of t-SNE's repulsive forces and of their normalisation, exactly, over all
// pairs. tsne_gradient_step adds them up. With w as in student_t.cuh:
//
//   R_i = sum_{j != i} w_ij^2 (y_i - y_j)
//   Z   = sum_i sum_{j != i} w_ij
//
// A block takes 256 points i, one for each thread, and every `n_partials`-th tile of 256 points j.
//
//   positions       in   [n_points] y
//   force_partials  out  [n_points][n_partials] of R
//   z_partials      out  [blocks] of Z
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "student_t.cuh"

extern "C" __global__ void repulsive_forces(
    const Vector* __restrict__ positions, int64 n_points, int64 n_partials, Vector* force_partials,
    double* z_partials) {
  __shared__ Vector tile[BLOCK_THREADS];
  __shared__ double by_warp[WARPS];
  const int64 partial = blockIdx.x % n_partials;
  const int64 first_point = blockIdx.x / n_partials * BLOCK_THREADS;
  const int64 point = first_point + threadIdx.x;
  const Vector position = positions[min(point, n_points - 1)];
  double z = 0, force[N_COMPONENTS] = {};
  for (int64 start = partial * BLOCK_THREADS; start < n_points;
       start += n_partials * BLOCK_THREADS) {
    const int size = min(n_points - start, (int64)BLOCK_THREADS);
    __syncthreads();
    if (threadIdx.x < size) tile[threadIdx.x] = positions[start + threadIdx.x];
    __syncthreads();
    if (point >= n_points) continue;
    real tile_z = 0, tile_force[N_COMPONENTS] = {};
    const auto add = [&](int j) {
      Vector difference;
      const real w = student_t(position, tile[j], difference), w_squared = w * w;
      tile_z += w;
#pragma unroll
      for (int d = 0; d < N_COMPONENTS; ++d) tile_force[d] += w_squared * difference.at[d];
    };
    if (size == BLOCK_THREADS && start != first_point) {
#pragma unroll 16
      for (int j = 0; j < BLOCK_THREADS; ++j) add(j);
    } else {
#pragma unroll 4
      for (int j = 0; j < size; ++j) {
        if (start + j != point) add(j);
      }
    }
    z += tile_z;
    for (int d = 0; d < N_COMPONENTS; ++d) force[d] += tile_force[d];
  }
  for (int d = 0; d < N_COMPONENTS && point < n_points; ++d) {
    force_partials[point * n_partials + partial].at[d] = force[d];
  }
  if (first_point + WARP_ID * WARP_SIZE < n_points) z = warp_sum(z);
  if (LANE == 0) by_warp[WARP_ID] = z;
  __syncthreads();
  if (threadIdx.x) return;
  for (int warp = 1; warp < WARPS; ++warp) z += by_warp[warp];
  z_partials[blockIdx.x] = z;
}
