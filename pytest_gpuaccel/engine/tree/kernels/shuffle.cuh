// The swaps of a tree's feature order, which each node takes over from the last. The order runs:
// constants known from the ancestors, constants found here, features not yet drawn, features to
// try. A pick is an offset from the first feature not yet drawn, as that stands at the pick's turn.
#pragma once
#include "device/prelude.cuh"

struct Shuffle {
  int* order;
  int head, end;  // of the features not yet drawn

  DEVICE int undrawn() const { return end - head; }

  // By one thread, so every instruction counts. It goes on from pick `made`, and returns how far it
  // got. With random splits it stops after a feature that is not as `expected`, and it always stops
  // before one that is undecided. `word` becomes the last that it met, with its variation.
  // `settled` is the variation of the first pick's feature, if the order does not say.
  DEVICE int swap_in_turn(
      const Rows& rows, const int* picks, int made, int pick_count, int expected, Noted noted,
      Variation settled, int& word) {
    const int noted_bits = noted ? VARIATION_MASK : 0;
    int variation = expected;
    for (int pick = picks[made]; made < pick_count && (!RANDOM_SPLITS || variation == expected);
         pick = picks[++made]) {
      int* picked = order + (head + pick);
      word = *picked, variation = word & noted_bits;
      if (!variation) {
        variation = !made && settled                               ? settled
                    : is_surely_zero(rows, word >> VARIATION_BITS) ? CONSTANT
                                                                   : UNDECIDED;
        if (!variation) break;
      }
      int* slot = order + (variation == CONSTANT ? head++ : --end);
      *picked = *slot, *slot = word;
    }
    word = (word & ~VARIATION_MASK) | variation;
    return made;
  }

  // By a warp, a pick a lane, for as long as the features vary as `expected`. Returns how many do.
  // Each lane traces its two places back through the earlier swaps, to where their words are now.
  DEVICE int swap_at_once(const int* picks, int pick_count, int expected) {
    const int turn = min(LANE, pick_count - 1), own = picks[turn], last = undrawn() - 1;
    int picked_from = own, slot_from = last - turn, picked_again = WARP_SIZE;
#pragma unroll 4
    for (int other = pick_count - 1; other >= 0; --other) {
      const int pick = picks[other];
      if (other < turn && pick == picked_from) picked_from = last - other;
      if (other < turn && pick == slot_from) slot_from = last - other;
      if (other > turn && pick == own) picked_again = other;
    }
    const int word = order[head + picked_from], displaced = order[head + slot_from];
    const unsigned others =
        __ballot_sync(FULL_MASK, LANE >= pick_count || (word & VARIATION_MASK) != expected);
    const int made = others ? __ffs(others) - 1 : WARP_SIZE;
    __syncwarp();
    if (LANE < made) order[head + last - LANE] = word;
    if (LANE < made && picked_again >= made && own <= last - made) order[head + own] = displaced;
    __syncwarp();
    end -= made;
    return made;
  }
};
