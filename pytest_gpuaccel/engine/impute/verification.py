"""How `--gpu-verify` judges an imputer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_gpuaccel.engine.verification.column_fits import column_sizes
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import Finding, differs_if_any

if TYPE_CHECKING:
    from sklearn.impute import SimpleImputer


def judge_fit(case: Comparison[SimpleImputer]) -> Finding:
    """Hold each statistic to its own column's size, since a mean can be nothing but rounding."""
    ours, theirs = case.ours.statistics_, case.theirs.statistics_
    if case.X is None or theirs.dtype.kind != "f":
        return differs_if_any(case.attribute_gaps(["statistics_"]))
    sizes = column_sizes(case.X)
    name = "statistics_, as a share of each column,"
    return differs_if_any(case.gaps(name, ours / sizes, theirs / sizes, floor=1.0))
