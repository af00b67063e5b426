// Reduces each batch to a triangle with the same Gram matrix. A block takes one batch.
//   batches    in   [blocks][height][width], overwritten
//   triangles  out  [blocks][width][width]
#include "device/prelude.cuh"
#include "triangulate.cuh"

extern "C" __global__ void triangulate_batches(
    double* batches, int64 height, int64 width, double* triangles) {
  double* triangle = triangles + blockIdx.x * width * width;
  triangulate(batches + blockIdx.x * height * width, height, width, triangle, width, 1);
}
