// The best place to cut one feature, found by one warp. The node's rows are first put in order as
// items, with missing values last: sorted, an item a row, or binned, an item a bin.

// Values up to `cut` go left. With a score of minus infinity, there is no split.
struct Split {
  double score, cut;
  int feature, left_size;
  bool missing_left, saw_missing;
  bool varies;  // whether the feature does in this node; only splits from bins say

  DEVICE bool exists() const { return score > -INFINITE; }
};
#define NO_SPLIT (Split{-INFINITE})

// A warp's own memory. `words` and `carries` are shared memory where they fit, else global.
struct Bench {
  unsigned long long* words;
  double* carries;
  float* cuts;
};

// Orders as the value does, NaN last, with the tag breaking ties.
DEVICE unsigned long long sort_key(float value, int tag) {
  const unsigned bits = __float_as_uint(value);
  const unsigned rank = isnan(value) ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
  return (unsigned long long)rank << 32 | tag;
}

DEVICE float key_value(unsigned long long key) {
  const unsigned rank = key >> 32;
  return __uint_as_float(rank >> 31 ? rank ^ 1u << 31 : ~rank);
}

// The first of the warp's best. `order` says which was found first.
DEVICE Split warp_best(Split own, int order) {
  double score = own.score;
  int first = order;
  for (int flip = WARP / 2; flip; flip /= 2) {
    const double other = __shfl_xor_sync(ALL_LANES, score, flip);
    const int other_order = __shfl_xor_sync(ALL_LANES, first, flip);
    if (other > score || (other == score && other_order < first)) score = other, first = other_order;
  }
  const int winner = __ffs(__ballot_sync(ALL_LANES, own.score == score && order == first)) - 1;
  own.score = score;
  own.cut = __shfl_sync(ALL_LANES, own.cut, winner);
  own.left_size = __shfl_sync(ALL_LANES, own.left_size, winner);
  own.missing_left = __shfl_sync(ALL_LANES, (int)own.missing_left, winner);
  return own;
}

// A lane takes the boundary after one item. Missing values are tried on the right, then the left.
template <class Items>
DEVICE Split best_boundary(
    const Problem& problem, const Rows& rows, int feature, const Items& items, double* carries) {
  const int size = items.present + items.missing;
  Split best = NO_SPLIT;
  int order = 0;
  for (int missing_left = 0; missing_left <= (items.missing > 0); ++missing_left) {
    const int ahead = missing_left ? items.missing : 0;
    int size_before = 0;
    double weight_before = 0;
    for (int first = 0; first < size - 1; first += WARP) {
      // Spare lanes repeat the last item, which no lane that counts will add.
      const int place = min(first + LANE, size - 1), lanes = size - first;
      const int i = place < ahead ? items.present + place : place - ahead;
      const auto item = items.at(i);
      const int left_size = size_before + warp_scan(item.size, lanes);
      const double left_weight = weight_before + warp_scan(item.weight, lanes);
      Side left{left_weight}, right{rows.weight - left_weight};
      for (int output = 0; !BY_MEDIAN && output < problem.outputs; ++output) {
        for (int k = 0; k < (CLASSIFIES ? problem.classes : 1); ++k) {
          const int channel = output * problem.classes + k;
          const double total = rows.sums[channel];
          if (CLASSIFIES && total == 0) continue;
          double sum = items.share(item, output, k);
          // Lane 0 alone touches the carry.
          if (LANE == 0 && first) sum += carries[channel];
          sum = warp_scan(sum, lanes);
          if (lanes > WARP) {
            const double carry = __shfl_sync(ALL_LANES, sum, WARP - 1);
            if (LANE == 0) carries[channel] = carry;
          }
          left.add_channel(sum);
          // Poisson forbids a side of zeros, which this subtraction leaves a little above zero.
          right.add_channel(CRITERION == POISSON ? left_over(total, sum) : total - sum);
        }
        left.end_output();
        right.end_output();
      }
      const double score =
          BY_MEDIAN ? absolute_score(problem, rows, feature, items.cut_after(i), missing_left, left_weight)
                    : right.score(problem.outputs) + left.score(problem.outputs);
      const bool allowed = place < size - 1 && i < items.present && right.weight > 0 &&
                           min(left_size, rows.size - left_size) >= problem.min_leaf &&
                           fmin(left.weight, right.weight) >= rows.min_leaf_weight;
      if (allowed && score > best.score && items.may_cut_after(i, item, missing_left)) {
        best = {score, items.cut_after(i), feature, left_size, missing_left != 0};
        order = missing_left << 30 | place;
      }
      size_before = __shfl_sync(ALL_LANES, left_size, WARP - 1);
      weight_before = __shfl_sync(ALL_LANES, left_weight, WARP - 1);
    }
  }
  best.feature = feature, best.saw_missing = items.missing > 0;
  return warp_best(best, order);
}

// An item is a row; or all the zeros of a short column, whose key has the place after the last.
struct SortedRows {
  struct Item {
    int size;
    double weight;
    Entry entry;
    bool is_zeros;
  };
  const Problem& problem;
  const Rows& rows;
  const unsigned long long* keys;
  int present, missing;
  double weight_of_zeros;

  DEVICE Item at(int i) const {
    const int place = (unsigned)keys[i];
    if (SPARSE && place == rows.size) return {rows.size - (present - 1), weight_of_zeros, {}, true};
    const Entry entry = rows.entries[place];
    return {1, entry.weight, entry, false};
  }
  // By the whole warp.
  DEVICE double share(const Item& item, int output, int label) const {
    const double own = problem.share(item.entry, output, label);
    if (!SPARSE || !__any_sync(ALL_LANES, item.is_zeros)) return own;
    double stored = 0;
    for (int i = LANE; i < present; i += WARP) stored += problem.share(at(i).entry, output, label);
    stored = warp_sum(stored);
    return item.is_zeros ? left_over(rows.sums[output * problem.classes + label], stored) : own;
  }
  DEVICE float cut_after(int i) const { return key_value(keys[i]); }
  DEVICE bool may_cut_after(int i, const Item&, bool) const {
    return i + 1 == present || cut_after(i + 1) > cut_after(i) + problem.tolerance;
  }

  DEVICE void list_rows(int feature, unsigned long long* words) {
#pragma unroll 4
    for (int i = LANE; i < rows.size; i += WARP) {
      const float value = problem.value(rows.entries[i].row, feature);
      words[i] = sort_key(value, i);
      missing += isnan(value);
    }
    if (problem.has_missing) missing = warp_sum(missing);
    present = rows.size - missing;
  }

  DEVICE void list_stored(const Column& column, unsigned long long* words) {
    double weight = 0;
    for (int first = 0; first < column.stored.size; first += WARP) {
      const int place = column.place(rows, first + LANE);
      const unsigned finders = __ballot_sync(ALL_LANES, place >= 0);
      if (place >= 0) {
        words[present + __popc(finders & (1u << LANE) - 1)] = sort_key(column.stored.values[first + LANE], place);
        weight += rows.entries[place].weight;
      }
      present += __popc(finders);
    }
    if (LANE == 0) words[present] = sort_key(0, rows.size);
    ++present;
    weight_of_zeros = rows.weight - warp_sum(weight);
  }
};

DEVICE Split exact_split(
    const Problem& problem, const Rows& rows, int feature, const Column& column, const Bench& bench) {
  SortedRows sorted{problem, rows, bench.words, 0, 0, 0};
  if (column.is_short) sorted.list_stored(column, bench.words);
  else sorted.list_rows(feature, bench.words);
  warp_sort(bench.words, sorted.present + sorted.missing);
  return best_boundary(problem, rows, feature, sorted, bench.carries);
}
