"""Verification of kernel expansions, whose weights can magnify the kernel's rounding a great deal.

What differs from scikit-learn's is held to the kernel's values in float64 instead.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_kernels
from sklearn.utils.extmath import row_norms

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    Finding,
    as_good,
    differs,
)

CANCELLATION = as_good("its terms cancel, and it is as near their exact sum as rounding allows")
# How far a kernel's value, or a sum of them, can be off, in units of the last place.
_ROUNDING_UNITS = 16


def exact_kernel(
    X: Any, Y: Any, name: str, options: Mapping[str, Any]
) -> tuple[HostArray, HostArray]:
    """Return the kernel's values in float64, and the size of the terms that each is made of."""
    X, Y = X.astype(np.float64), Y.astype(np.float64)
    is_sparse = sparse.issparse(X) or sparse.issparse(Y)
    if name == "rbf" and not is_sparse:
        X, Y = X - Y.mean(axis=0), Y - Y.mean(axis=0)
    values = pairwise_kernels(X, Y, name, filter_params=True, **options)
    if name in ("linear", "cosine", "poly", "polynomial"):
        positive = {**options, "coef0": abs(options.get("coef0", 1))}
        return values, pairwise_kernels(abs(X), abs(Y), name, filter_params=True, **positive)
    gamma = 1 / X.shape[1] if options.get("gamma") is None else options["gamma"]
    x_norms, y_norms = row_norms(X)[:, None], row_norms(Y)
    if name == "sigmoid":
        return values, abs(values) + (1 - values**2) * gamma * x_norms * y_norms
    if name == "rbf" and is_sparse:  # whose distances come from products on the GPU too
        return values, values * (1 + gamma * (x_norms + y_norms) ** 2)
    return values, abs(values)


def rounding_of(case: Comparison[Any]) -> float:
    """Return by what share of its terms a kernel's value, or a sum of them, can be off."""
    return _ROUNDING_UNITS * float(np.finfo(case.precision).eps)


def exact_expansion(
    case: Comparison[Any], points: Any, weights: HostArray, name: str, options: Mapping[str, Any]
) -> tuple[HostArray, HostArray]:
    """Return `kernel(X, points) @ weights` in float64, and how far rounding can move each value."""
    parts = []
    for rows in row_blocks(case.X.shape[0], 8 * points.shape[0]):
        values, sizes = exact_kernel(case.X[rows], points, name, options)
        parts.append((values @ weights, rounding_of(case) * (sizes @ abs(weights))))
    exact, errors = map(np.concatenate, zip(*parts, strict=True))
    return exact, errors


def judge_values(case: Comparison[Any], exact: HostArray, errors: HostArray) -> Finding:
    """Judge an output that is not scikit-learn's, given what `exact_expansion` returns."""
    output = np.asarray(case.output)
    has_form = output.shape == exact.shape and output.dtype == np.asarray(case.expected).dtype
    if has_form and (abs(output - exact) <= errors + case.tolerance * abs(exact)).all():
        return CANCELLATION
    return differs(*case.output_gaps())
