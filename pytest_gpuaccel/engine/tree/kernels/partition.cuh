// Partitions a node's samples between its two children.
#pragma once
#include "device/prelude.cuh"
#include "columns.cuh"
#include "criteria.cuh"
#include "records.cuh"
#include "thread_group.cuh"

// Copies the samples to `target`, left before right, each side in its old order.
template <int THREADS>
DEVICE void partition(
    const Problem& problem, const NodeSamples& node, const Split& split, Sample* target,
    int* positions) {
  constexpr int ITEMS = 4;
  int lefts_before = 0;
  for (int first = 0; first < node.size; first += ITEMS * THREADS) {
    const int own = first + ITEMS * ThreadGroup<THREADS>::rank();
    Sample samples[ITEMS];
    unsigned sides = 0;
#pragma unroll
    for (int j = 0; j < ITEMS; ++j) samples[j] = node.samples[min(own + j, node.size - 1)];
#pragma unroll
    for (int j = 0; j < ITEMS; ++j)
      sides |=
          (split.sends_left(problem.value(samples[j].row, split.feature)) & (own + j < node.size))
          << j;
    int added, lefts = lefts_before + ThreadGroup<THREADS>::scan(__popc(sides), added);
#pragma unroll
    for (int j = 0; j < ITEMS; ++j) {
      if (own + j >= node.size) break;
      const int position = sides >> j & 1 ? lefts++ : split.left_size + own + j - lefts;
      target[position] = samples[j];
      if (SKIPS_ZEROS) positions[samples[j].row] = node.start + position;
    }
    lefts_before += added;
  }
}
