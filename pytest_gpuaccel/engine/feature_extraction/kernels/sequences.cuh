// The sequences of units, which are words or characters, that n-grams are cut from.
#pragma once
#include "device/prelude.cuh"

// Sequence i has the units from firsts[i] up to ends[i]. An n-gram has min_n to max_n of them.
struct Sequences {
  const int64* firsts;
  const int64* ends;
  int64 min_n, max_n;
};
