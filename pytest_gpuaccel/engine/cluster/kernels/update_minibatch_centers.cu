// One step's update of mini-batch k-means, from the partial sums of sum_rows_by_label.
// minibatch.cuh has the equations. A warp takes one cluster.
//
//   course    in/out  it leaves the inertias alone
//   partials  in      [n_partials][n_clusters][n_features + 1] with the weight last
#include "minibatch.cuh"

extern "C" __global__ void update_minibatch_centers(
    Course course, int64 step, const double* __restrict__ partials, int64 n_partials) {
  const int64 cluster = GLOBAL_THREAD / WARP_SIZE, width = course.n_features + 1;
  // Spare warps leave as a whole, so the shuffles miss no lane.
  if (cluster >= course.n_clusters) return;
  partials += cluster * width;
  update_center(course, step, cluster, partials, n_partials, course.n_clusters * width, nullptr);
}
