"""Verification of MiniBatchKMeans, which is that of KMeans and a check of the steps' own state."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.metrics import euclidean_distances
from sklearn.utils.extmath import row_norms

from pytest_gpuaccel.engine.cluster import _sklearn, kmeans_verification
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    differs_if_any,
    unverifiable,
)
from pytest_gpuaccel.engine.verification.reruns import with_other_rounding
from pytest_gpuaccel.engine.verification.restarts import TIE

if TYPE_CHECKING:
    from sklearn.cluster import MiniBatchKMeans

_STEPS = ("n_iter_", "n_steps_", *_sklearn.MINIBATCH_COUNTERS)
JUDGED = ("cluster_centers_", "labels_", "inertia_", *_STEPS, *_sklearn.MINIBATCH_PROGRESS)
_TOO_NEAR = unverifiable("two centres are too near each other to tell which one a row counts for")


def judge_fit(case: Comparison[Any]) -> Finding:
    """Judge the centres as those of KMeans. The same ones must have come by the same steps."""
    labelled = replace(case, ours=_labelled(case, case.ours), theirs=_labelled(case, case.theirs))
    if (found := kmeans_verification.judge_fit(labelled)) != SAME:
        return found
    # Batches of rows that lie on their centres have an inertia of nothing but rounding.
    floor = case.rounding * case.magnitude**2 * case.weights.sum() / case.tolerance
    if not (gaps := case.attribute_gaps(_STEPS)):
        return differs_if_any(case.gaps("inertia_", *_inertias(case), floor))
    if case.method != "partial_fit" and labelled.theirs.inertia_ <= floor * case.tolerance:
        return as_good("every row lies on a centre, so rounding decides when to stop")
    reruns = (
        replace(case, ours=model).attribute_gaps(_STEPS) for model in with_other_rounding(case)
    )
    if any(reruns):
        return as_good(TIE)
    return _TOO_NEAR if _has_tied_row(case) else differs(*gaps)


def _has_tied_row(case: Comparison[MiniBatchKMeans]) -> bool:
    """Tell whether scikit-learn's dot products leave any row's nearest centre in doubt."""
    X, centers = (each.astype(np.float64) for each in (case.X, case.theirs.cluster_centers_))
    nearest = np.sort(euclidean_distances(X, centers, squared=True), axis=1)[:, :2]
    noise = np.finfo(case.X.dtype).eps * row_norms(X, squared=True)
    return bool((np.diff(nearest) <= noise[:, None]).any())


def _inertias(case: Comparison[MiniBatchKMeans]) -> tuple[float, float]:
    return getattr(case.ours, "inertia_", 0.0), getattr(case.theirs, "inertia_", 0.0)


def _labelled(case: Comparison[MiniBatchKMeans], model: MiniBatchKMeans) -> MiniBatchKMeans:
    """Return a model with the labels and the inertia of all the rows."""
    if model.compute_labels:
        return model
    model = copy.copy(model)
    model.labels_ = model.predict(case.X)
    model.inertia_ = -model.score(case.X, sample_weight=case.weights)
    return model
