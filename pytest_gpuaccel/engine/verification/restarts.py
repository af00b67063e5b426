"""Fits from random starts, where rounding can decide a tie between centres or between starts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.metrics import euclidean_distances

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.verification import reruns
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import Finding, differs

TIE = "rounding decides a tie, which leads to other clusters"


def after_a_tie(case: Comparison[Any], apart: Callable[[Any], float]) -> Iterator[Any]:
    """Yield the reruns, and fits with other seeds only if rounding is seen to change the fit."""
    has_tie = False
    for model in reruns.with_other_rounding(case):
        has_tie |= apart(model) > case.tolerance
        yield model
    if has_tie:
        yield from reruns.with_other_seeds(case)


def with_gaps(gaps: list[str], found: Finding) -> Finding:
    """Put the first gaps before the cause of a difference."""
    return differs(*gaps[:2], found.cause) if found.outcome == "differs" else found


def are_reordered(case: Comparison[Any], ours: HostArray, theirs: HostArray) -> bool:
    """Tell whether the centres are the same in another order, as when two starts tie."""
    order = euclidean_distances(theirs.astype(np.float64), ours.astype(np.float64)).argmin(axis=1)
    is_moved = len(set(order)) == len(order) and (order != np.arange(len(order))).any()
    return bool(is_moved and case.theirs.n_init != 1 and not case.gaps("", ours[order], theirs))
