// Reads one feature's values for a node's samples, and turns them into sort keys.
#pragma once
#include "device/prelude.cuh"
#include "engine/primitives/kernels/matrix.cuh"
#include "criteria.cuh"
#include "thread_group.cuh"

// Whether a node lists only its nonzero values. The zeros' sums follow by subtraction.
constexpr bool SKIPS_ZEROS = SPARSE && !USES_MEDIAN;
// Finding a value in a sparse row takes about as long as reading this many of a column's.
constexpr int LOOKUP_COST = 8;

// `position` is among the node's samples, or -1 for a row of another node.
struct FeatureValue {
  float value;
  int position;
};

// Iterates over the node's rows, or over the feature's stored values where that is quicker.
struct NodeColumn {
  int feature;
  RowView<float> stored;
  bool reads_stored;
  int length;

  DEVICE NodeColumn(const Problem& problem, const NodeSamples& node, int feature)
      : feature(feature),
        stored(SKIPS_ZEROS ? problem.X_csc.row(feature) : RowView<float>{}),
        reads_stored(SKIPS_ZEROS && stored.size / LOOKUP_COST < node.size),
        length(reads_stored ? stored.size : node.size) {}

  // Past the end it reads the last again, so that several reads need no branch between them.
  DEVICE FeatureValue at(const Problem& problem, const NodeSamples& node, int wanted) const {
    const int i = min(wanted, length - 1);
    if (!reads_stored) return {problem.value(node.samples[i].row, feature), wanted == i ? i : -1};
    const int position = node.positions[stored.indices[i]] - node.start;
    return {stored.values[i], wanted == i && position >= 0 && position < node.size ? position : -1};
  }
};

// The least and the greatest of the values that are not missing.
struct Range {
  float low = INF, high = -INF;

  DEVICE void include(float value) {
    low = fminf(low, value);
    high = fmaxf(high, value);
  }
  DEVICE bool is_empty() const { return low > high; }

  template <int THREADS>
  DEVICE void merge_over_group() {
    low = ThreadGroup<THREADS>::reduce(low, [](float a, float b) { return fminf(a, b); });
    high = ThreadGroup<THREADS>::reduce(high, [](float a, float b) { return fmaxf(a, b); });
  }
};

// A value in the high 32 bits and its position in the low. Keys order as their values do, with NaN
// last.
typedef unsigned long long Key;

DEVICE Key key_of(FeatureValue item) {
  const unsigned bits = __float_as_uint(item.value);
  const unsigned ordered = isnan(item.value) ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
  return (Key)ordered << 32 | item.position;
}

DEVICE float value_of(Key key) {
  const unsigned ordered = key >> 32;
  return __uint_as_float(ordered >> 31 ? ordered ^ 1u << 31 : ~ordered);
}

DEVICE int position_of(Key key) { return (unsigned)key; }

struct KeyList {
  Key* keys;
  int size, missing, negative;
  Range range;  // for random splits
};

// Fills `keys` in the order of reading. Where the list's size exceeds `capacity`, it is incomplete.
template <int THREADS>
DEVICE KeyList gather_keys(
    const Problem& problem, const NodeSamples& node, const NodeColumn& column, Key* keys,
    int capacity) {
  constexpr int ITEMS = 4;
  KeyList list{keys, SKIPS_ZEROS ? 0 : node.size, 0, 0};
  for (int first = 0; first < column.length && list.size <= capacity; first += THREADS * ITEMS) {
    FeatureValue items[ITEMS];
    int kept = 0;
#pragma unroll
    for (int j = 0; j < ITEMS; ++j) {
      items[j] = column.at(problem, node, first + j * THREADS + ThreadGroup<THREADS>::rank());
      if (SKIPS_ZEROS && items[j].value == 0) items[j].position = -1;
      kept += items[j].position >= 0;
    }
    int slot = list.size, added;
    if (SKIPS_ZEROS) {
      slot += ThreadGroup<THREADS>::scan(kept, added);
      list.size += added;
    }
#pragma unroll
    for (int j = 0; j < ITEMS; ++j) {
      if (items[j].position < 0 || list.size > capacity) continue;
      keys[SKIPS_ZEROS ? slot++ : items[j].position] = key_of(items[j]);
      list.missing += isnan(items[j].value);
      list.negative += items[j].value < 0;
      list.range.include(items[j].value);
    }
  }
  list.missing = SPARSE || !ThreadGroup<THREADS>::any(list.missing)
                     ? 0
                     : ThreadGroup<THREADS>::sum(list.missing);
  if (SKIPS_ZEROS && !RANDOM_SPLITS) list.negative = ThreadGroup<THREADS>::sum(list.negative);
  if (RANDOM_SPLITS) list.range.merge_over_group<THREADS>();
  ThreadGroup<THREADS>::sync();
  return list;
}
