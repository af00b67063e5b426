// The absolute error, for one output. A node's entries are then in the order of their targets, so
// one pass over them finds the error of any subset: its upper half by weight, less its lower half.
struct AbsoluteError {
  double weight, seen = 0, error = 0;

  DEVICE void add_next(double target, double row_weight) {
    const double in_lower_half = fmin(fmax(weight / 2 - seen, 0.0), row_weight);
    error += target * (row_weight - 2 * in_lower_half);
    seen += row_weight;
  }
  // Rounded as scikit-learn's is, by way of the mean.
  DEVICE double score() const { return __dmul_rn(-weight, error / weight); }
};

// By one warp, each lane for a cut of its own.
DEVICE double absolute_score(
    const Problem& problem, const Rows& rows, int feature, float cut, bool missing_left, double left_weight) {
  AbsoluteError left{left_weight}, right{rows.weight - left_weight};
  const double origin = problem.target(rows.entries[rows.size / 2], 0);
  for (int first = 0; first < rows.size; first += WARP) {
    const Entry own = rows.entries[min(first + LANE, rows.size - 1)];
    const float own_value = problem.value(own.row, feature);
    const double own_target = problem.target(own, 0) - origin;
#pragma unroll 4
    for (int lane = 0; lane < min(rows.size - first, WARP); ++lane) {
      const float value = __shfl_sync(ALL_LANES, own_value, lane);
      const double target = __shfl_sync(ALL_LANES, own_target, lane);
      const double weight = __shfl_sync(ALL_LANES, own.weight, lane);
      const bool goes_left = isnan(value) ? missing_left : value <= cut;
      left.add_next(target, goes_left ? weight : 0);
      right.add_next(target, goes_left ? 0 : weight);
    }
  }
  return right.score() + left.score();
}

// By the whole block. Where the halves part between two rows, it lies midway between them.
DEVICE double weighted_median(const Problem& problem, const Rows& rows) {
  if (!rows.size) return 0;  // as in scikit-learn, for a root whose draws all have no weight
  double before = 0, chunk_weight;
  int own_below = 0, own_reaching = 0, below, reaching;
  for (int first = 0; first < rows.size; first += BLOCK_THREADS) {
    const int i = first + threadIdx.x;
    const double weight = i < rows.size ? rows.entries[i].weight : 0;
    const double through = before + block_scan(weight, chunk_weight) + weight;
    own_below += i < rows.size && through < rows.weight / 2;
    own_reaching += i < rows.size && through <= rows.weight / 2;
    before += chunk_weight;
  }
  block_scan(own_below, below);
  block_scan(own_reaching, reaching);
  const auto target = [&](int i) { return problem.target(rows.entries[min(i, rows.size - 1)], 0); };
  return target(below) / 2 + target(reaching) / 2;
}
