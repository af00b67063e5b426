// Marks the features on which each of the newest nodes may split, by `interaction_cst` and
// `max_features`. One block runs. Its threads share out the sets of features that may interact.
// Then one thread draws the fraction `max_features` of the allowed features, as scikit-learn does:
// with NumPy's `shuffle`, or from 1.10, where VARIANT is 1, with its `choice`.
//
// tree, nodes   in       the tree so far
// histograms    in       slot 0, for the root's sum of hessians
// set_features  in       the features of each set, one set after another; null without sets
// set_starts    in       [n_sets + 1], or null: where each set starts in `set_features`
// generator     in/out   [1], or null to draw nothing
// allowed       out      [2][n_features]: for the left and the right node
// scratch       scratch  [2 * n_features]
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "records.cuh"

typedef unsigned long long uint64;

// NumPy's PCG64, which gives each output in two halves.
struct Pcg64 {
  uint64 low, high, inc_low, inc_high, has_uint32, uinteger;

  DEVICE unsigned next() {
    if (!(has_uint32 ^= 1)) return uinteger;
    constexpr uint64 MULTIPLIER_LOW = 0x4385df649fccf645, MULTIPLIER_HIGH = 0x2360ed051fc65da4;
    high = high * MULTIPLIER_LOW + low * MULTIPLIER_HIGH + __umul64hi(low, MULTIPLIER_LOW);
    low = low * MULTIPLIER_LOW + inc_low;
    high += inc_high + (low < inc_low);
    const uint64 mixed = high ^ low, rotation = high >> 58;
    const uint64 output = mixed >> rotation | mixed << (64 - rotation) % 64;
    uinteger = output >> 32;
    return output;
  }

  DEVICE int random_interval(int max_value) {
    for (;;) {
      const int drawn = next() & ~0u >> __clz(max_value);
      if (drawn <= max_value) return drawn;
    }
  }

  // As `random_interval`, by Lemire's method, which `choice` uses.
  DEVICE int random_bounded(int max_value) {
    if (!max_value) return 0;
    const unsigned range = max_value + 1;
    for (;;) {
      const uint64 product = (uint64)next() * range;
      if ((unsigned)product >= -range % range) return product >> 32;
    }
  }
};

// Each of these sets mask[i] to 1 for `n_wanted` of the i under `size`, and to 0 for the rest.
DEVICE void pick_by_shuffle(int size, int n_wanted, Pcg64& generator, int* mask) {
  for (int i = 0; i < size; ++i) mask[i] = i < n_wanted;
  for (int i = size - 1; i > 0; --i) {
    const int other = generator.random_interval(i), kept = mask[i];
    mask[i] = mask[other];
    mask[other] = kept;
  }
}

DEVICE void pick_by_choice(int size, int n_wanted, Pcg64& generator, int* mask) {
  for (int i = 0; i < size; ++i) mask[i] = 0;
  if (size > 10000 && n_wanted > size / 50) {  // NumPy then shuffles the tail of a whole range
    int* order = mask + size;
    for (int i = 0; i < size; ++i) order[i] = i;
    for (int i = size - 1; i >= size - n_wanted; --i) {
      const int other = generator.random_bounded(i);
      mask[order[other]] = 1;
      order[other] = order[i];
    }
    return;
  }
  for (int last = size - n_wanted; last < size; ++last) {  // Floyd's sampling
    const int drawn = generator.random_bounded(last);
    mask[mask[drawn] ? last : drawn] = 1;
  }
  for (int i = n_wanted - 1; i > 0; --i)
    generator.random_bounded(i);  // a shuffle that scikit-learn sorts away
}

DEVICE void subsample_features(
    unsigned char* allowed, int n_features, double max_features, Pcg64& generator, int* mask) {
  int size = 0;
  for (int feature = 0; feature < n_features; ++feature) size += allowed[feature];
  const int n_wanted = min(max((int)ceil(max_features * size), 1), size);
  if (VARIANT) {
    pick_by_choice(size, n_wanted, generator, mask);
  } else {
    pick_by_shuffle(size, n_wanted, generator, mask);
  }
  for (int feature = 0, i = 0; feature < n_features; ++feature)
    if (allowed[feature]) allowed[feature] = mask[i++];
}

DEVICE bool contains_path_features(const int* set_features, int size, const Node* nodes, int node) {
  while (node) {
    node = nodes[node].parent;
    int i = 0;
    while (i < size && set_features[i] != nodes[node].split.feature) ++i;
    if (i == size) return false;
  }
  return true;
}

extern "C" __global__ void allow_features(
    const TreeState* tree, const Node* nodes, const int64* histograms, const int* set_features,
    const int64* set_starts, int64 n_sets, double max_features, Pcg64* generator,
    unsigned char* allowed, int* scratch) {
  if (!tree->is_growing) return;
  const int n_features = tree->n_features, newest = tree->newest();
  if (!newest) {  // scikit-learn makes no draws for a root whose hessian is too small to be split
    int64 hessian;
    block_scan(histograms[HESSIANS * BINS + threadIdx.x], hessian);
    if (hessian / tree->scales[HESSIANS] < MIN_HESSIAN_TO_SPLIT) generator = nullptr;
  }
  for (int i = threadIdx.x; i < 2 * n_features; i += BLOCK_THREADS) allowed[i] = !n_sets;
  __syncthreads();
  for (int64 set = threadIdx.x; set < n_sets; set += BLOCK_THREADS) {
    const int* own = set_features + set_starts[set];
    const int size = set_starts[set + 1] - set_starts[set];
    if (!contains_path_features(own, size, nodes, newest)) continue;
    for (int i = 0; i < size; ++i) allowed[own[i]] = allowed[n_features + own[i]] = 1;
  }
  __syncthreads();
  if (threadIdx.x || !generator) return;
  Pcg64 state = *generator;
  for (int side = 0; side < min(tree->size, 2); ++side)
    if (nodes[newest + side].is_searched)
      subsample_features(allowed + side * n_features, n_features, max_features, state, scratch);
  *generator = state;
}
