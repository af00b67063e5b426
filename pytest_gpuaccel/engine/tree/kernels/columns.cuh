// Reading one feature's values in a node.
#pragma once
#include "device/prelude.cuh"

// Whether a node lists only its nonzero values. The zeros' sums are what those leave over.
constexpr bool SKIPS_ZEROS = SPARSE && !BY_MEDIAN;
// Finding a value in a sparse row takes about as long as reading so many of a column.
constexpr int LOOKUP_COST = 8;

// `place` is among the node's entries, or -1 for a row of another node.
struct Cell {
  float value;
  int place;
};

// Goes through the node's rows, or through the feature's stored values where that is quicker.
struct NodeColumn {
  int feature;
  RowView<float> stored;
  bool reads_stored;
  int length;

  DEVICE NodeColumn(const Problem& problem, const Rows& rows, int feature)
      : feature(feature),
        stored(SKIPS_ZEROS ? problem.by_column.row(feature) : RowView<float>{}),
        reads_stored(SKIPS_ZEROS && stored.size / LOOKUP_COST < rows.size),
        length(reads_stored ? stored.size : rows.size) {}

  // Past the end it reads the last again, so that several reads need no branch between them.
  DEVICE Cell at(const Problem& problem, const Rows& rows, int wanted) const {
    const int i = min(wanted, length - 1);
    if (!reads_stored) return {problem.value(rows.entries[i].row, feature), wanted == i ? i : -1};
    const int place = rows.places[stored.indices[i]] - rows.start;
    return {stored.values[i], wanted == i && place >= 0 && place < rows.size ? place : -1};
  }
};

// Of the values that are not missing.
struct Range {
  float low = INF, high = -INF;

  DEVICE void include(float value) { low = fminf(low, value), high = fmaxf(high, value); }
  DEVICE bool is_empty() const { return low > high; }

  template <int TEAM>
  DEVICE void merge_over_team() {
    low = Team<TEAM>::reduce(low, [](float a, float b) { return fminf(a, b); });
    high = Team<TEAM>::reduce(high, [](float a, float b) { return fmaxf(a, b); });
  }
};

// A value above its place. Keys order as their values do, with NaN last.
typedef unsigned long long Key;

DEVICE Key key_of(Cell cell) {
  const unsigned bits = __float_as_uint(cell.value);
  const unsigned ordered = isnan(cell.value) ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
  return (Key)ordered << 32 | cell.place;
}

DEVICE float value_of(Key key) {
  const unsigned ordered = key >> 32;
  return __uint_as_float(ordered >> 31 ? ordered ^ 1u << 31 : ~ordered);
}

DEVICE int place_of(Key key) { return (unsigned)key; }

struct KeyList {
  Key* keys;
  int size, missing, negative;
  Range range;  // for random splits
};

// In the order of reading. Where the list's size exceeds `capacity`, it is incomplete.
template <int TEAM>
DEVICE KeyList list_keys(
    const Problem& problem, const Rows& rows, const NodeColumn& column, Key* keys, int capacity) {
  constexpr int AT_ONCE = 4;
  KeyList list{keys, SKIPS_ZEROS ? 0 : rows.size, 0, 0};
  for (int first = 0; first < column.length && list.size <= capacity; first += TEAM * AT_ONCE) {
    Cell cells[AT_ONCE];
    int kept = 0;
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) {
      cells[j] = column.at(problem, rows, first + j * TEAM + Team<TEAM>::rank());
      if (SKIPS_ZEROS && cells[j].value == 0) cells[j].place = -1;
      kept += cells[j].place >= 0;
    }
    int slot = list.size, added;
    if (SKIPS_ZEROS) slot += Team<TEAM>::scan(kept, added), list.size += added;
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) {
      if (cells[j].place < 0 || list.size > capacity) continue;
      keys[SKIPS_ZEROS ? slot++ : cells[j].place] = key_of(cells[j]);
      list.missing += isnan(cells[j].value), list.negative += cells[j].value < 0;
      list.range.include(cells[j].value);
    }
  }
  list.missing = SPARSE || !Team<TEAM>::any(list.missing) ? 0 : Team<TEAM>::sum(list.missing);
  if (SKIPS_ZEROS && !RANDOM_SPLITS) list.negative = Team<TEAM>::sum(list.negative);
  if (RANDOM_SPLITS) list.range.merge_over_team<TEAM>();
  Team<TEAM>::sync();
  return list;
}
