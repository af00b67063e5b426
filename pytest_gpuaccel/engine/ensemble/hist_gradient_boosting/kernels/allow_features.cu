// Marks in allowed[side][feature] what each of the newest nodes may split on.
// One block runs. Its threads share out the sets of features that may interact, if there are any.
// Then, with a `generator`, one thread draws `share` of those, as scikit-learn does: with
// NumPy's `shuffle`, or from 1.10, where VARIANT is 1, with its `choice`.
#include "device/prelude.cuh"
#include "engine/primitives/kernels/reduce.cuh"
#include "records.cuh"

typedef unsigned long long word;

// NumPy's PCG64, which gives each output in two halves.
struct Generator {
  word low, high, step_low, step_high, has_half, half;

  DEVICE unsigned next() {
    if (!(has_half ^= 1)) return half;
    constexpr word FACTOR_LOW = 0x4385df649fccf645, FACTOR_HIGH = 0x2360ed051fc65da4;
    high = high * FACTOR_LOW + low * FACTOR_HIGH + __umul64hi(low, FACTOR_LOW);
    low = low * FACTOR_LOW + step_low;
    high += step_high + (low < step_low);
    const word mixed = high ^ low, turn = high >> 58;
    const word output = mixed >> turn | mixed << (64 - turn) % 64;
    half = output >> 32;
    return output;
  }

  DEVICE int up_to(int most) {
    for (;;) {
      const int drawn = next() & ~0u >> __clz(most);
      if (drawn <= most) return drawn;
    }
  }

  // As `up_to`, by Lemire's method, which `choice` uses.
  DEVICE int bounded(int most) {
    if (!most) return 0;
    const unsigned range = most + 1;
    for (;;) {
      const word product = (word)next() * range;
      if ((unsigned)product >= -range % range) return product >> 32;
    }
  }
};

// Each of these sets picks[i] to 1 for `wanted` of the i under `size`, and to 0 for the rest.
DEVICE void pick_by_shuffle(int size, int wanted, Generator& generator, int* picks) {
  for (int i = 0; i < size; ++i) picks[i] = i < wanted;
  for (int i = size - 1; i > 0; --i) {
    const int other = generator.up_to(i), kept = picks[i];
    picks[i] = picks[other], picks[other] = kept;
  }
}

DEVICE void pick_by_choice(int size, int wanted, Generator& generator, int* picks) {
  for (int i = 0; i < size; ++i) picks[i] = 0;
  if (size > 10000 && wanted > size / 50) {  // NumPy then shuffles the tail of a whole range
    int* order = picks + size;
    for (int i = 0; i < size; ++i) order[i] = i;
    for (int i = size - 1; i >= size - wanted; --i) {
      const int other = generator.bounded(i);
      picks[order[other]] = 1, order[other] = order[i];
    }
    return;
  }
  for (int last = size - wanted; last < size; ++last) {  // Floyd's sampling
    const int drawn = generator.bounded(last);
    picks[picks[drawn] ? last : drawn] = 1;
  }
  for (int i = wanted - 1; i > 0; --i)
    generator.bounded(i);  // a shuffle that scikit-learn sorts away
}

DEVICE void thin(
    unsigned char* allowed, int features, double share, Generator& generator, int* picks) {
  int size = 0;
  for (int feature = 0; feature < features; ++feature) size += allowed[feature];
  const int wanted = min(max((int)ceil(share * size), 1), size);
  if (VARIANT)
    pick_by_choice(size, wanted, generator, picks);
  else
    pick_by_shuffle(size, wanted, generator, picks);
  for (int feature = 0, i = 0; feature < features; ++feature)
    if (allowed[feature]) allowed[feature] = picks[i++];
}

DEVICE bool holds_path(const int* members, int size, const Node* nodes, int node) {
  while (node) {
    node = nodes[node].parent;
    int i = 0;
    while (i < size && members[i] != nodes[node].split.feature) ++i;
    if (i == size) return false;
  }
  return true;
}

// `scratch` has room for two numbers a feature.
extern "C" __global__ void allow_features(
    const Tree* tree, const Node* nodes, const int64* histograms, const int* members,
    const int64* set_starts, int64 sets, double share, Generator* generator, unsigned char* allowed,
    int* scratch) {
  if (!tree->is_growing) return;
  const int features = tree->features, newest = tree->newest();
  if (!newest) {  // scikit-learn makes no draws for a root that weighs too little to be split
    int64 weight;
    block_scan(histograms[HESSIANS * BINS + threadIdx.x], weight);
    if (weight / tree->scales[HESSIANS] < MIN_HESSIAN) generator = nullptr;
  }
  for (int i = threadIdx.x; i < 2 * features; i += BLOCK_THREADS) allowed[i] = !sets;
  __syncthreads();
  for (int64 set = threadIdx.x; set < sets; set += BLOCK_THREADS) {
    const int* own = members + set_starts[set];
    const int size = set_starts[set + 1] - set_starts[set];
    if (!holds_path(own, size, nodes, newest)) continue;
    for (int i = 0; i < size; ++i) allowed[own[i]] = allowed[features + own[i]] = 1;
  }
  __syncthreads();
  if (threadIdx.x || !generator) return;
  Generator state = *generator;
  for (int side = 0; side < min(tree->size, 2); ++side)
    if (nodes[newest + side].is_searched)
      thin(allowed + side * features, features, share, state, scratch);
  *generator = state;
}
