"""Verification of the labels that a clustering's `fit_predict` returns."""

from __future__ import annotations

from typing import Any

from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import Finding, differs_if_any


def judge_labels(case: Comparison[Any]) -> Finding:
    """Check that `fit_predict` returned the labels of its own fit."""
    return differs_if_any(case.gaps("the output", case.output, case.ours.labels_))
