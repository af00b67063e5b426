// An SVM's kernel function of two rows x and y:
//
//   LINEAR  x.y                           RBF      exp(-gamma |x - y|^2)
//   POLY    (gamma x.y + coef0)^degree    SIGMOID  tanh(gamma x.y + coef0)
#pragma once
#include "device/prelude.cuh"

enum KernelKind { LINEAR, POLY, RBF, SIGMOID };

struct KernelParameters {
  int64 kind;
  double gamma, coef0;
  int64 degree;
};

DEVICE double integer_power(double base, int64 exponent) {
  double power = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2) power *= base;
    base *= base;
  }
  return power;
}

// `value` is the squared distance for RBF, and otherwise the dot product.
DEVICE double kernel_function(const KernelParameters& parameters, double value) {
  const double gamma = parameters.gamma, coef0 = parameters.coef0;
  if (parameters.kind == POLY) return integer_power(gamma * value + coef0, parameters.degree);
  if (parameters.kind == SIGMOID) return tanh(gamma * value + coef0);
  return parameters.kind == RBF ? exp(-gamma * value) : value;
}
