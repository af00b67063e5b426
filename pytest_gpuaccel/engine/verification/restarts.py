"""Fits from random starts, where rounding can decide a tie between centres or between starts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.metrics import euclidean_distances

from pytest_gpuaccel.engine.verification import reruns
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import Finding, differs

TIE = "rounding decides a tie, which leads to other clusters"


def after_a_tie(case: Comparison[Any], apart: Callable[[Any], float]) -> Iterator[Any]:
    """Only where rounding is seen to change the fit can it end wherever another seed does."""
    has_tie = False
    for model in reruns.with_other_rounding(case):
        has_tie |= apart(model) > case.tolerance
        yield model
    if has_tie:
        yield from reruns.with_other_seeds(case)


def with_gaps(gaps: list[str], found: Finding) -> Finding:
    return differs(*gaps[:2], found.cause) if found.outcome == "differs" else found


def are_reordered(case: Comparison[Any], ours: Any, theirs: Any) -> bool:
    """Starts that reach one clustering tie in inertia, and either can be kept."""
    order = euclidean_distances(theirs.astype(np.float64), ours.astype(np.float64)).argmin(axis=1)
    is_moved = len(set(order)) == len(order) and (order != np.arange(len(order))).any()
    return bool(is_moved and case.theirs.n_init != 1 and not case.gaps("", ours[order], theirs))
