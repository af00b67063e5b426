"""KMeans and mixtures. A seed gives scikit-learn's fit, unless rounding decides a tie."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import euclidean_distances
from sklearn.utils.extmath import row_norms

from pytest_gpuaccel.engine.verification import reruns, unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    Finding,
    as_good,
    differs,
    unless,
    unverifiable,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR
from pytest_gpuaccel.engine.verification.outputs import among_labels, near_best
from pytest_gpuaccel.engine.verification.restarts import TIE, after_a_tie, are_reordered, with_gaps

# A distance near zero that comes from products is this share of the rows' length off.
_PRODUCT_NOISE = 1e-7


def judge_fit(case: Comparison) -> Finding:
    ours, theirs, X = case.ours, case.theirs, case.X.astype(np.float64)
    rows = unseen.rows_like(X)
    origin = 0 if sparse.issparse(X) else X.mean(axis=0)  # or the products would lose digits
    extent = float(row_norms(X - origin).max())
    # By how much a centre moves when it is stored in the input's precision.
    shift = 4 * float(np.finfo(case.X.dtype).eps) * case.magnitude * np.sqrt(X.shape[1])
    floor = (case.rounding * extent + 2 * shift) * extent / case.tolerance

    def distances(model: Any, rows: Any) -> Any:
        return euclidean_distances(rows - origin, model.cluster_centers_ - np.float64(origin))

    expected = distances(theirs, rows).min(axis=1)
    unit = max(expected.mean(), (max(case.rounding, _PRODUCT_NOISE) * extent + shift) / NEAR)

    def apart(model: Any) -> float:
        return unseen.distance(distances(model, rows).min(axis=1), expected, unit)

    if not (gaps := case.attribute_gaps(["cluster_centers_", "labels_"])):
        if (far := apart(ours)) > NEAR:
            return differs(unseen.in_words(far))
        return unless(case.gaps("inertia_", ours.inertia_, theirs.inertia_, floor))
    # Worked out again, since a wrong fit could report any labels and any inertia.
    squares = distances(ours, X) ** 2
    own = squares[np.arange(len(squares)), ours.labels_]
    if (own - squares.min(axis=1) > 2 * floor * case.tolerance).any():
        return differs(*gaps, "some rows are not labelled with their nearest centre")
    inertia = float(case.weights @ own)
    if wrong := case.gaps("inertia_", ours.inertia_, inertia, floor * len(own)):
        return differs(*gaps, *wrong)
    if are_reordered(case, ours.cluster_centers_, theirs.cluster_centers_):
        return as_good("it has the same clusters in another order")

    def loss(model: Any) -> float:
        return max(float(case.weights @ distances(model, X).min(axis=1) ** 2), floor)

    return with_gaps(
        gaps, reruns.judge_among(case, after_a_tie(case, apart), ("inertia", loss), apart, TIE)
    )


def judge_output(case: Comparison) -> Finding:
    """It is held to distances worked out again, since scikit-learn's lose digits far from zero."""
    if not (gaps := case.output_gaps()) or case.method == "score" or not case.has_expected_form:
        return unless(gaps)
    X, centers = (x.astype(np.float64) for x in (case.X, case.theirs.cluster_centers_))
    if not sparse.issparse(X):
        X, centers = (each - np.median(centers, axis=0) for each in (X, centers))
    squares = euclidean_distances(X, centers, squared=True)
    # Distances come from products, whose rounding grows with the lengths.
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
