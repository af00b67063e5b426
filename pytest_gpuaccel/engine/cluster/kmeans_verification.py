"""Verification of KMeans. The same seed gives scikit-learn's fit, unless rounding decides a tie."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.metrics import euclidean_distances
from sklearn.utils.extmath import row_norms

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.verification import reruns, unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    Finding,
    as_good,
    differs,
    differs_if_any,
    unverifiable,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR
from pytest_gpuaccel.engine.verification.outputs import among_labels, near_best
from pytest_gpuaccel.engine.verification.restarts import TIE, after_a_tie, are_reordered, with_gaps

if TYPE_CHECKING:
    from sklearn.cluster import KMeans

# A distance near zero that comes from dot products is off by this share of the rows' norm.
_PRODUCT_NOISE = 1e-7


def judge_fit(case: Comparison[KMeans]) -> Finding:
    """Accept other clusters only if they are consistent, and as good as scikit-learn's reruns."""
    ours, theirs, X = case.ours, case.theirs, case.X.astype(np.float64)
    rows = unseen.rows_like(X)
    origin = 0 if sparse.issparse(X) else X.mean(axis=0)  # or the products would lose digits
    max_norm = float(row_norms(X - origin).max())
    # By how much a centre moves when it is stored in the input's precision.
    storage_error = 4 * float(np.finfo(case.X.dtype).eps) * case.magnitude * np.sqrt(X.shape[1])
    floor = (case.rounding * max_norm + 2 * storage_error) * max_norm / case.tolerance

    def distances(model: KMeans, rows: Any) -> HostArray:
        return euclidean_distances(rows - origin, model.cluster_centers_ - np.float64(origin))

    expected = distances(theirs, rows).min(axis=1)
    unit = max(
        expected.mean(), (max(case.rounding, _PRODUCT_NOISE) * max_norm + storage_error) / NEAR
    )

    def unseen_gap(model: KMeans) -> float:
        return unseen.distance(distances(model, rows).min(axis=1), expected, unit)

    if not (gaps := case.attribute_gaps(["cluster_centers_", "labels_"])):
        if (gap := unseen_gap(ours)) > NEAR:
            return differs(unseen.in_words(gap))
        return differs_if_any(case.gaps("inertia_", ours.inertia_, theirs.inertia_, floor))
    # These are recomputed, since a wrong fit could report any labels and any inertia.
    squares = distances(ours, X) ** 2
    assigned = squares[np.arange(len(squares)), ours.labels_]
    if (assigned - squares.min(axis=1) > 2 * floor * case.tolerance).any():
        return differs(*gaps, "some rows are not labelled with their nearest centre")
    inertia = float(case.weights @ assigned)
    if wrong := case.gaps("inertia_", ours.inertia_, inertia, floor * len(assigned)):
        return differs(*gaps, *wrong)
    if are_reordered(case, ours.cluster_centers_, theirs.cluster_centers_):
        return as_good("it has the same clusters in another order")

    def loss(model: KMeans) -> float:
        return max(float(case.weights @ distances(model, X).min(axis=1) ** 2), floor)

    refits = after_a_tie(case, unseen_gap)
    return with_gaps(gaps, reruns.judge_among(case, refits, ("inertia", loss), unseen_gap, TIE))


def judge_output(case: Comparison[KMeans]) -> Finding:
    """Check against recomputed distances, since scikit-learn's lose digits far from zero."""
    if not (gaps := case.output_gaps()) or case.method == "score" or not case.has_expected_form:
        return differs_if_any(gaps)
    X, centers = (x.astype(np.float64) for x in (case.X, case.theirs.cluster_centers_))
    if not sparse.issparse(X):
        X, centers = (each - np.median(centers, axis=0) for each in (X, centers))
    squares = euclidean_distances(X, centers, squared=True)
    # Distances come from dot products, whose rounding grows with the norms.
    noise = case.rounding * (row_norms(X) + row_norms(centers).max()) ** 2
    if case.method == "transform":
        allowed = case.tolerance * squares + noise[:, None]
        is_right = (abs(np.asarray(case.output, np.float64) ** 2 - squares) <= allowed).all()
        return as_good("the distances are right to rounding") if is_right else differs(*gaps)
    found = among_labels(case, near_best(-squares, noise))
    nearest = squares.min(axis=1)
    if found.agrees and not among_labels(case, near_best(-squares, NEAR * nearest)).agrees:
        return unverifiable("the centres are too far apart to tell the nearest in this precision")
    return found
