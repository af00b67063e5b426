// Turns first_nodes[tree][place], the number of nodes that start there, into the number that start
// before it. A block takes one tree, and its threads a few places each at a time.
#include "../numerics/teamwork.cuh"

extern "C" __global__ void count_nodes(int* first_nodes, count rows, int* node_counts) {
  constexpr int AT_ONCE = 8;
  first_nodes += blockIdx.x * rows;
  int so_far = 0;
  for (count first = 0; first < rows; first += AT_ONCE * BLOCK_THREADS) {
    const count own = first + AT_ONCE * threadIdx.x;
    int starting[AT_ONCE], sum = 0, total;
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) sum += starting[j] = own + j < rows ? first_nodes[own + j] : 0;
    int before = so_far + block_scan(sum, total);
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) {
      if (own + j < rows) first_nodes[own + j] = before;
      before += starting[j];
    }
    so_far += total;
  }
  if (threadIdx.x == 0) node_counts[blockIdx.x] = so_far;
}
