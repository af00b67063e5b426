// A node's weight, sums and impurity, found by the whole block.

// From deviations, so that targets far from zero lose no digits.
DEVICE void measure_regression(const Problem& problem, Rows& rows) {
  double loss = 0, magnitude = 0;
  for (int output = 0; output < problem.outputs; ++output) {
    const double center = BY_MEDIAN ? weighted_median(problem, rows) : rows.sums[output] / rows.weight;
    if (BY_MEDIAN && threadIdx.x == 0) rows.sums[0] = center;
#pragma unroll 4
    for (int i = threadIdx.x; i < rows.size; i += BLOCK_THREADS) {
      const Entry entry = rows.entries[i];
      const double y = problem.target(entry, output);
      if (CRITERION == SQUARED_ERROR) loss += entry.weight * ((y - center) * (y - center));
      if (CRITERION == POISSON) loss += entry.weight * ((y > 0 ? y * log(y / center) : 0) - (y - center));
      if (CRITERION == ABSOLUTE_ERROR) loss += entry.weight * fabs(y - center);
      magnitude += entry.weight * fabs(y);
    }
  }
  block_scan(loss, rows.impurity);
  block_scan(magnitude, rows.magnitude);
  rows.impurity /= rows.weight * problem.outputs;
  for (int output = 0; CRITERION == POISSON && output < problem.outputs; ++output)
    if (rows.sums[output] <= EPSILON) rows.impurity = INFINITE;
}

// A warp takes a channel at a time; the one after the last is the weight.
DEVICE void describe(const Problem& problem, Rows& rows) {
  __shared__ double weight;
  for (int channel = OWN_WARP; channel <= problem.channels(); channel += WARPS) {
    const bool weighs = channel == problem.channels();
    const int output = channel / problem.classes, label = channel % problem.classes;
    double sum = 0;
#pragma unroll 8
    for (int i = LANE; i < rows.size; i += WARP) {
      const Entry entry = rows.entries[i];
      sum += weighs ? entry.weight : problem.share(entry, output, label);
    }
    sum = warp_sum(sum);
    if (LANE == 0) *(weighs ? &weight : rows.sums + channel) = sum;
  }
  __syncthreads();
  rows.magnitude = rows.weight = weight;
  if (CLASSIFIES) rows.impurity = whole_side(problem, rows).class_impurity(problem.outputs);
  else measure_regression(problem, rows);
}
