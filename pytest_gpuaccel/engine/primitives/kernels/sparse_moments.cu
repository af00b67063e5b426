// As column_moments, over the stored values of each row of a CSR matrix, which is the data's
// transpose. A thread takes every `n_partials`-th value of one row. Blocks do not cooperate:
// reduce_partials finishes the result.
//   values, indices, indptr  in   the CSR matrix
//   weights                  in   one for each of its columns, or null
//   shift                    in   [n_rows]
//   partials                 out  [n_partials][6][n_rows]. The weight of the NaNs comes first, so
//                                 that the host can tell the weight of the zeros.
#include "device/prelude.cuh"

extern "C" __global__ void sparse_moments(
    const real* __restrict__ values, const int* __restrict__ indices,
    const int64* __restrict__ indptr, int64 n_rows, const double* __restrict__ weights,
    const double* __restrict__ shift, int64 n_partials, double* partials) {
  const int64 row = GLOBAL_THREAD / n_partials, partial = GLOBAL_THREAD % n_partials;
  if (row >= n_rows) return;
  const double origin = shift[row];
  double missing = 0, total = 0, sum = 0, squares = 0, low = INF, high = -INF;
  for (int64 i = indptr[row] + partial; i < indptr[row + 1]; i += n_partials) {
    const double value = values[i], weight = weights ? weights[indices[i]] : 1.0;
    const double deviation = value - origin;
    if (isnan(value)) {
      missing += weight;
      continue;
    }
    total += weight;
    sum += weight * deviation;
    squares += weight * deviation * deviation;
    low = fmin(low, value);
    high = fmax(high, value);
  }
  const double found[] = {missing, total, sum, squares, low, -high};
  for (int statistic = 0; statistic < 6; ++statistic)
    partials[(partial * 6 + statistic) * n_rows + row] = found[statistic];
}
