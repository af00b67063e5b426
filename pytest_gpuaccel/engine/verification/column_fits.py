"""Comparing column by column, so that a small column cannot hide beside a large one."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.verification import unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import SAME, Finding, differs_if_any


def by_column(case: Comparison[Any]) -> Finding:
    """Judge an output whose columns keep their own units, each against its own size."""
    if (gaps := case.output_gaps()) or sparse.issparse(case.expected):
        return differs_if_any(gaps)
    ours, theirs = np.asarray(case.output), np.asarray(case.expected)
    if theirs.dtype.kind != "f":
        return SAME
    sizes = np.maximum(column_sizes(theirs), np.finfo(theirs.dtype).tiny / case.tolerance)
    return differs_if_any(
        case.gaps("the output, as a share of each column,", ours / sizes, theirs / sizes)
    )


def unseen_gaps(case: Comparison[Any], method: str) -> list[str]:
    """Describe where a method of scikit-learn's gives other outputs for the two fits."""
    rows = unseen.rows_like(case.X).astype(np.float64)
    ours, theirs = (getattr(model, method)(rows) for model in (case.ours, case.theirs))
    return case.row_gaps(f"{method} on unseen rows", ours, theirs, floor=1.0)


def column_sizes(X: Any) -> HostArray:
    """Return each column's largest finite magnitude, or 1 where that is zero."""
    if sparse.issparse(X):
        sizes = np.zeros(X.shape[1])
        np.fmax.at(sizes, X.indices, abs(X.data))
    else:
        sizes = np.where(np.isfinite(X), abs(X), 0).max(axis=0, initial=0)
    return np.where(sizes > 0, sizes, 1)
