"""Verification of the features' scores and variances, each of which is held to its own size."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.engine.verification.column_fits import column_sizes
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    differs_if_any,
)
from pytest_gpuaccel.engine.verification.functions import FunctionComparison, or_when_centered
from pytest_gpuaccel.engine.verification.gaps import form_gaps, gaps

# An F beyond this divides by nothing but rounding.
_PERFECT_SCORE = 1e12


def judge_scores(case: FunctionComparison) -> Finding:
    """Compare each score as a share of itself or of 1, and each p-value as a share of 1."""
    ours, theirs = (
        each if isinstance(each, tuple) else (each,) for each in (case.output, case.expected)
    )
    if len(ours) != len(theirs) or any(map(form_gaps, "ab", ours, theirs)):
        return differs(*case.output_gaps())
    is_perfect = (abs(ours[0]) > _PERFECT_SCORE) & (abs(theirs[0]) > _PERFECT_SCORE)
    found: list[str] = []
    for name, own, expected in zip(("a score", "a p-value"), ours, theirs, strict=False):
        sizes = np.maximum(np.nan_to_num(abs(expected), posinf=0), 1)
        own, expected = ((each / sizes)[~is_perfect] for each in (own, expected))
        found += gaps(f"{name}, as a share of its size,", own, expected, case.tolerance, 1.0)
    is_same = np.array_equal(ours[0][is_perfect], theirs[0][is_perfect])
    return differs_if_any(found, SAME if is_same else as_good("a feature tells the target exactly"))


def judge_centered_scores(case: FunctionComparison) -> Finding:
    """As `judge_scores`, for scores that take no notice of a column's mean."""
    is_centered = case.arguments.get("center", True)
    return or_when_centered(case, judge_scores) if is_centered else judge_scores(case)


def judge_selector(case: Comparison[Any]) -> Finding:
    """Judge the scores that a selector has learned as those of its function are judged."""

    def scores(model: Any) -> Any:
        return model.scores_ if model.pvalues_ is None else (model.scores_, model.pvalues_)

    function = case.theirs.score_func
    arguments = {"X": case.X, "y": case.argument("y")}
    of_function = FunctionComparison(
        arguments,
        scores(case.ours),
        scores(case.theirs),
        lambda **changes: function(**arguments | changes),
        case.precision,
    )
    return (judge_scores if function.__name__ == "chi2" else judge_centered_scores)(of_function)


def judge_variances(case: Comparison[Any]) -> Finding:
    """Hold each variance to its own size, or to what rounding leaves of a constant column."""
    ours, theirs = case.ours.variances_, case.theirs.variances_
    sizes = np.fmax(theirs, (column_sizes(case.X) * case.rounding) ** 2 / case.tolerance)
    name = "variances_, as a share of each,"
    return differs_if_any(case.gaps(name, ours / sizes, theirs / sizes, floor=1.0))
