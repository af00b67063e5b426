"""Verification of random projections, whose sparse output can store what rounding leaves of 0."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scipy import sparse

from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    Finding,
    as_good,
    differs,
    differs_if_any,
)
from pytest_gpuaccel.engine.verification.gaps import largest

if TYPE_CHECKING:
    from sklearn.random_projection import BaseRandomProjection


def _judge_output(case: Comparison[BaseRandomProjection]) -> Finding:
    # Where a sum's terms cancel, its rounding goes by their size.
    gaps = case.output_gaps(floor=case.magnitude * case.rounding / case.tolerance)
    if not (gaps and sparse.issparse(case.expected) and case.has_expected_form):
        return differs_if_any(gaps)
    allowed = case.rounding * max(largest(case.expected.data), case.magnitude)
    if (abs((case.output - case.expected).data) <= allowed).all():
        return as_good("terms that cancel leave a stored entry in one order, and none in another")
    return differs(*gaps)


VERIFIER = Verifier(judge_output=_judge_output)
