"""Verification of kernel expansions, whose weights can magnify the kernel's rounding a great deal.

What differs from scikit-learn's is held to the kernel's values in float64 instead.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_kernels, r2_score
from sklearn.utils.extmath import row_norms

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    unverifiable,
)

if TYPE_CHECKING:
    from sklearn.kernel_ridge import KernelRidge

_CANCELLATION = as_good("its terms cancel, and it is as near their exact sum as rounding allows")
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
        return _CANCELLATION
    return differs(*case.output_gaps())


def _options(model: KernelRidge) -> dict[str, Any]:
    return {"gamma": model.gamma, "coef0": model.coef0, "degree": model.degree}


def judge_fit(case: Comparison[KernelRidge]) -> Finding:
    """Accept other coefficients if they solve the system to rounding."""
    if not (gaps := case.attribute_gaps(["dual_coef_"])):
        return SAME
    (ours, errors), (theirs, _) = (_residuals(case, each) for each in (case.ours, case.theirs))
    if (ours <= errors).all():
        return as_good("the system is ill-conditioned, and both solve it to rounding")
    if (ours <= errors + theirs * (1 + case.tolerance)).all():
        return unverifiable("the system is singular, and scikit-learn solves it no better")
    return differs(*gaps, f"it misses a target by {ours.max():.3g}")


def _residuals(case: Comparison[KernelRidge], model: KernelRidge) -> tuple[HostArray, HostArray]:
    """Return each target's norm of residuals, and what rounding can make it."""
    coefficients = model.dual_coef_.reshape(len(model.dual_coef_), -1).astype(np.float64)
    y = np.reshape(case.argument("y"), coefficients.shape).astype(np.float64)
    fitted, errors = exact_expansion(case, case.X, coefficients, model.kernel, _options(model))
    weights, alphas = case.weights[:, None], np.resize(model.alpha, y.shape[1])
    # The equations of solvers.py, but for a row of no weight, whose coefficient must be zero.
    roots = np.sqrt(np.where(weights > 0, weights, 1))
    residuals = (weights * (y - fitted) - alphas * coefficients) / roots
    errors = (errors + rounding_of(case) * (abs(y) + abs(fitted))) * np.sqrt(weights)
    return np.linalg.norm(residuals, axis=0), np.linalg.norm(errors, axis=0)


def judge_output(case: Comparison[KernelRidge]) -> Finding:
    """Accept other predictions, and their score, if they are right to rounding."""
    if not (gaps := case.output_gaps()):
        return SAME
    model = case.theirs
    exact, errors = exact_expansion(
        case, model.X_fit_, model.dual_coef_, model.kernel, _options(model)
    )
    if case.method == "predict":
        return judge_values(case, exact, errors)
    y, weights = np.reshape(case.argument("y"), exact.shape), case.argument("sample_weight")
    misses = abs(exact - y) + errors, np.maximum(abs(exact - y) - errors, 0)
    lowest, highest = (r2_score(y, y + each, sample_weight=weights) for each in misses)
    slack = case.tolerance * max(abs(lowest), 1)
    return _CANCELLATION if lowest - slack <= case.output <= highest + slack else differs(*gaps)


VERIFIER = Verifier(judged=("dual_coef_",), judge_fit=judge_fit, judge_output=judge_output)
