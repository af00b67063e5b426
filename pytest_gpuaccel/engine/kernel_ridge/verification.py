"""Verification of KernelRidge, whose system magnifies rounding by its condition number."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.metrics import r2_score

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.metrics import exact_expansions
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

# However large the coefficients are, rounding excuses no residual over this share of the targets.
_MAX_RESIDUAL = 0.05


def _options(model: KernelRidge) -> dict[str, Any]:
    return {"gamma": model.gamma, "coef0": model.coef0, "degree": model.degree}


class _Norms(NamedTuple):
    """For each target: the system's residuals, the predictions' misses, and rounding's share."""

    residuals: HostArray
    misses: HostArray
    rounding: HostArray


def judge_fit(case: Comparison[KernelRidge]) -> Finding:
    """Accept other coefficients if they solve the system to rounding."""
    if not (gaps := case.attribute_gaps(["dual_coef_"])):
        return SAME
    ours, theirs = (_norms(case, each) for each in (case.ours, case.theirs))
    # The allowance is scikit-learn's, so that wild coefficients of ours cannot raise it.
    allowed, factor = theirs.rounding, 1 + case.tolerance
    if (ours.residuals <= allowed).all():
        return as_good("the system is ill-conditioned, and both solve it to rounding")
    is_as_near = ours.misses <= allowed + theirs.misses * factor
    if (is_as_near & (ours.residuals <= allowed + theirs.residuals * factor)).all():
        return unverifiable("the system is singular, and scikit-learn solves it no better")
    return differs(*gaps, f"it misses a target by {ours.residuals.max():.3g}")


def _norms(case: Comparison[KernelRidge], model: KernelRidge) -> _Norms:
    coefficients = model.dual_coef_.reshape(len(model.dual_coef_), -1).astype(np.float64)
    y = np.reshape(case.argument("y"), coefficients.shape).astype(np.float64)
    fitted, errors = exact_expansions.exact_expansion(
        case, case.X, coefficients, model.kernel, _options(model)
    )
    weights, alphas = case.weights[:, None], np.resize(model.alpha, y.shape[1])
    # The equations of solvers.py, but for a row of no weight, whose coefficient must be zero.
    roots = np.sqrt(np.where(weights > 0, weights, 1))
    residuals = (weights * (y - fitted) - alphas * coefficients) / roots
    errors = errors + exact_expansions.rounding_of(case) * (abs(y) + abs(fitted))
    # By scikit-learn's own arithmetic, which is what a pickle gets.
    predicted = model.predict(case.argument("X")).reshape(y.shape)
    misses, errors, sizes = np.linalg.norm(np.sqrt(weights) * [y - predicted, errors, y], axis=1)
    return _Norms(
        np.linalg.norm(residuals, axis=0), misses, np.minimum(errors, _MAX_RESIDUAL * sizes)
    )


def judge_output(case: Comparison[KernelRidge]) -> Finding:
    """Accept other predictions, and their score, if they are right to rounding."""
    if not (gaps := case.output_gaps()):
        return SAME
    model = case.theirs
    exact, errors = exact_expansions.exact_expansion(
        case, model.X_fit_, model.dual_coef_, model.kernel, _options(model)
    )
    if case.method == "predict":
        return exact_expansions.judge_values(case, exact, errors)
    y, weights = np.reshape(case.argument("y"), exact.shape), case.argument("sample_weight")
    misses = abs(exact - y) + errors, np.maximum(abs(exact - y) - errors, 0)
    lowest, highest = (r2_score(y, y + each, sample_weight=weights) for each in misses)
    slack = case.tolerance * max(abs(lowest), 1)
    return (
        exact_expansions.CANCELLATION
        if lowest - slack <= case.output <= highest + slack
        else differs(*gaps)
    )


VERIFIER = Verifier(judged=("dual_coef_",), judge_fit=judge_fit, judge_output=judge_output)
