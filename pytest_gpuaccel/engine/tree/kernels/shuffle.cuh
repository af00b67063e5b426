// The swaps of scikit-learn's feature permutation, which each node takes over from the previous
// one. The order holds, in turn: constant features known from the ancestors, those found in this
// node, features not yet drawn, and candidates. A pick is an offset from the first feature not yet
// drawn, as that stands when the pick is made.
#pragma once
#include "device/prelude.cuh"
#include "constant_features.cuh"
#include "criteria.cuh"

struct Shuffle {
  int* order;
  int head, end;  // of the features not yet drawn

  DEVICE int undrawn() const { return end - head; }

  // One thread runs this, so every instruction counts. It goes on from pick `n_done`, and returns
  // the new `n_done`. With random splits it stops after a feature whose status is not `expected`,
  // and it always stops before one that is UNKNOWN. `word` becomes the last feature read, with its
  // status. `resolved` is the status of the first pick's feature, if the order does not hold it.
  DEVICE int swap_serially(
      const NodeSamples& node, const int* picks, int n_done, int n_picks, int expected,
      CheckedFeatures checked, FeatureStatus resolved, int& word) {
    const int status_mask = checked ? STATUS_MASK : 0;
    int status = expected;
    for (int pick = picks[n_done]; n_done < n_picks && (!RANDOM_SPLITS || status == expected);
         pick = picks[++n_done]) {
      int* picked = order + (head + pick);
      word = *picked;
      status = word & status_mask;
      if (!status) {
        status = !n_done && resolved                         ? resolved
                 : is_surely_zero(node, word >> STATUS_BITS) ? CONSTANT
                                                             : UNKNOWN;
        if (!status) break;
      }
      int* slot = order + (status == CONSTANT ? head++ : --end);
      *picked = *slot;
      *slot = word;
    }
    word = (word & ~STATUS_MASK) | status;
    return n_done;
  }

  // A warp makes one pick in each lane, while the status is `expected`. Returns how many it made.
  // Each lane traces its two positions back through the earlier swaps, to where their words are
  // now.
  DEVICE int swap_in_parallel(const int* picks, int n_picks, int expected) {
    const int pick_index = min(LANE, n_picks - 1), own = picks[pick_index], last = undrawn() - 1;
    int picked_from = own, slot_from = last - pick_index, picked_again = WARP_SIZE;
#pragma unroll 4
    for (int other = n_picks - 1; other >= 0; --other) {
      const int pick = picks[other];
      if (other < pick_index && pick == picked_from) picked_from = last - other;
      if (other < pick_index && pick == slot_from) slot_from = last - other;
      if (other > pick_index && pick == own) picked_again = other;
    }
    const int word = order[head + picked_from], displaced = order[head + slot_from];
    const unsigned others =
        __ballot_sync(FULL_MASK, LANE >= n_picks || (word & STATUS_MASK) != expected);
    const int n_done = others ? __ffs(others) - 1 : WARP_SIZE;
    __syncwarp();
    if (LANE < n_done) order[head + last - LANE] = word;
    if (LANE < n_done && picked_again >= n_done && own <= last - n_done) {
      order[head + own] = displaced;
    }
    __syncwarp();
    end -= n_done;
    return n_done;
  }
};
