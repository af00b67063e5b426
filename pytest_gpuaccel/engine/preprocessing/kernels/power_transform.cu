// The Box-Cox or the Yeo-Johnson transform of each value, or with `inverse` its inverse.
// A thread takes one value, and leaves NaN as it is. Blocks do not cooperate.
//   X        in/out  [size], in rows of n_columns
//   lambdas  in      [n_columns]
//   faults   out     [n_columns]; gets any one value that is out of the domain or that overflows
#include "device/prelude.cuh"
#include "power.cuh"

// The x for which exponential(log(x), exponent) is y.
DEVICE double root(double y, double exponent, bool box_cox) {
  if (fabs(exponent) < ZERO_EXPONENT) return exp(y);
  return box_cox ? exp(log1p(exponent * y) / exponent) : pow(exponent * y + 1, 1 / exponent);
}

extern "C" __global__ void power_transform(
    real* X, int64 size, int64 n_columns, const double* __restrict__ lambdas, int64 box_cox,
    int64 inverse, double* faults) {
  if (GLOBAL_THREAD >= size) return;
  const int64 column = GLOBAL_THREAD % n_columns;
  const double x = X[GLOBAL_THREAD], lambda = lambdas[column];
  if (isnan(x)) return;
  real y;
  if (!inverse) {
    y = box_cox && x <= 0 ? NOT_A_NUMBER
                          : exponential(logarithm(x, box_cox), x < 0 ? lambda - 2 : lambda);
  } else if (box_cox) {
    y = root(x, lambda, true);
  } else {
    y = x < 0 ? 1 - root(-x, 2 - lambda, false) : root(x, lambda, false) - 1;
  }
  if (!isfinite(y)) faults[column] = x;
  X[GLOBAL_THREAD] = y;
}
