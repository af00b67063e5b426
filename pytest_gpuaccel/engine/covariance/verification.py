"""Verification of covariances, whose inverses magnify rounding by their condition number."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.verification.column_fits import column_sizes
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    differs,
    differs_if_any,
    unverifiable,
)

if TYPE_CHECKING:
    from sklearn.covariance import EmpiricalCovariance

_NEARLY_SINGULAR = unverifiable("the covariance is so near singular that rounding shows")


def _judge_fit(case: Comparison[EmpiricalCovariance]) -> Finding:
    ours, theirs = case.ours, case.theirs
    # Each column has its own unit, so that a small one cannot hide beside a large one.
    noise = case.rounding * column_sizes(case.X).astype(np.float64)
    least = np.finfo(theirs.covariance_.dtype).tiny / case.tolerance
    spreads = np.sqrt(abs(theirs.covariance_.diagonal()) + noise**2 / case.tolerance + least)
    found = []
    for name, units in (
        ("location_", spreads + noise / case.tolerance),
        ("covariance_", np.outer(spreads, spreads)),
    ):
        own, expected = (getattr(each, name) / units for each in (ours, theirs))
        found += case.gaps(f"{name}, in each column's own unit,", own, expected, floor=1.0)
    shares = [float(getattr(each, "shrinkage_", 0)) for each in (ours, theirs)]
    found += case.gaps("shrinkage_", shares[0], shares[1], floor=1.0)
    pair = ours.precision_, theirs.precision_
    if found or theirs.precision_ is None:
        return differs_if_any(found)
    scaled = (each * np.outer(spreads, spreads) for each in pair)
    gaps = case.attribute_gaps(["precision_"])
    if not (gaps := gaps or case.gaps("precision_, in each column's own unit,", *scaled)):
        return SAME
    doubt = max(_doubt(case, each) for each in pair)
    is_rounding = abs(pair[0] - pair[1]).max() <= doubt * max(abs(each).max() for each in pair)
    return _NEARLY_SINGULAR if is_rounding else differs(*gaps)


def _judge_output(case: Comparison[EmpiricalCovariance]) -> Finding:
    if not (gaps := case.output_gaps()):
        return SAME
    if not case.has_expected_form:
        return differs(*gaps)
    precision = case.theirs.get_precision()
    if case.method == "score" and np.linalg.matrix_rank(precision, hermitian=True) < len(precision):
        return _NEARLY_SINGULAR  # its determinant is nothing but rounding
    allowed = _doubt(case, precision) * (abs(case.expected) + len(precision))
    is_wrong = abs(case.output - case.expected) > allowed
    return differs(*gaps) if np.any(is_wrong | np.isnan(case.output)) else _NEARLY_SINGULAR


def _doubt(case: Comparison[EmpiricalCovariance], precision: HostArray) -> float:
    """Return the share of a precision matrix that the covariance's rounding leaves open."""
    covariance = case.theirs.covariance_
    noise = 16 * np.finfo(covariance.dtype).eps * np.linalg.norm(covariance, 1)
    return float((noise + (case.rounding * case.magnitude) ** 2) * np.linalg.norm(precision, 1))


VERIFIER = Verifier(
    judged=("location_", "covariance_", "precision_", "shrinkage_"),
    judge_fit=_judge_fit,
    judge_output=_judge_output,
)
