"""Clusterings by density, where a pair on the radius or a tie between edges can fall either way."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import pairwise_distances

from pytest_gpuaccel.engine.cluster import _sklearn
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    Finding,
    as_good,
    differs,
    unless,
    unverifiable,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR

_LINKAGE = _sklearn.HDBSCAN_LINKAGE
HDBSCAN_JUDGED = (_LINKAGE, "labels_", "probabilities_", "centroids_", "medoids_")

# scikit-learn finds distances from products, which leaves them this share of a row's length off.
_DISTANCE_NOISE = 1e-7
_MAX_CUTS = 16
_EUCLIDEAN = ("euclidean", "l2", "minkowski", "p")
_TOO_FAR = unverifiable("the rows are too far from zero for scikit-learn's distances")


def own_labels(case: Comparison) -> Finding:
    return unless(case.gaps("the output", case.output, case.ours.labels_))


def dbscan(case: Comparison) -> Finding:
    """Other clusters must lie between scikit-learn's for a slightly smaller and a larger radius."""
    if not (gaps := case.attribute_gaps(["core_sample_indices_", "labels_"])):
        return unless(case.attribute_gaps(["components_"]))
    eps, weights = case.theirs.eps, case.weights
    # A tree's distances come from differences, which lose no digits far from zero.
    by_tree = case.theirs.metric in _EUCLIDEAN and not sparse.issparse(case.X)
    margin = min((0 if by_tree else _noise(case)) + case.rounding * eps, eps / 2)
    inner, outer = (
        clone(case.theirs)
        .set_params(eps=eps + sign * margin, algorithm="ball_tree" if by_tree else "auto")
        .fit(case.X, sample_weight=weights + sign * case.rounding * abs(weights))
        for sign in (-1, 1)
    )
    is_settled = _have_same_clusters(inner, outer)
    is_between = _grows(inner, case.ours) and _grows(case.ours, outer)
    if not (_have_same_clusters(case.ours, inner) if is_settled else is_between):
        return differs(*gaps)
    cores = case.X[case.ours.core_sample_indices_]
    is_wrong = (
        cores.shape[0]
        and abs(case.ours.components_ - cores).max() > case.tolerance * case.magnitude
    )
    if is_wrong and case.theirs.metric != "precomputed":
        return differs("components_ does not hold the core points")
    if is_settled:
        return as_good("it has the clusters of exact distances, which scikit-learn rounds")
    if margin > NEAR * eps:
        return _TOO_FAR
    return as_good("a pair is on the radius, or weights add up to min_samples, to rounding")


def hdbscan(case: Comparison) -> Finding:
    """Another tree must have scikit-learn's heights and cuts, and its own clusters."""
    ours, theirs = (getattr(model, _LINKAGE)["value"] for model in (case.ours, case.theirs))
    is_same = not case.attribute_gaps(name for name in HDBSCAN_JUDGED if name != _LINKAGE)
    is_brute = case.theirs.algorithm == "brute" or sparse.issparse(case.X)
    noise = _noise(case) if is_brute or case.theirs.metric == "cosine" else 0.0
    if found := case.row_gaps("the tree's heights", ours, theirs, noise / case.tolerance):
        return differs(*found)
    heights = theirs[np.isfinite(theirs)]
    steps = np.flatnonzero(np.diff(heights) > 4 * (noise + case.tolerance * heights[1:]))
    for step in steps[:: -(len(steps) // _MAX_CUTS + 1)]:
        cut = heights[step : step + 2].mean()
        a, b = (model.dbscan_clustering(cut, 1) for model in (case.ours, case.theirs))
        if not (_is_within(a, b) and _is_within(b, a)):
            return differs(f"the tree differs where it is cut at {cut:.4g}")
    kept = case.theirs.labels_ >= -1
    labels, strengths = _sklearn.hdbscan_clusters_of_own_tree(case.ours, kept)
    found = [
        *case.gaps("labels_", case.ours.labels_[~kept], case.theirs.labels_[~kept]),
        *case.gaps("labels_", case.ours.labels_[kept].astype(labels.dtype), labels),
        *case.gaps("probabilities_", case.ours.probabilities_[kept], strengths),
    ] or _centers(case)
    if found or is_same:
        return unless(found)
    if noise > NEAR * heights.mean():
        return _TOO_FAR
    return as_good("equal distances are joined in another order")


def _centers(case: Comparison) -> list[str]:
    model = case.ours
    if not model.store_centers or model.labels_.max() < 0:
        return []
    X, again = case.X.astype(np.float64), copy.copy(model)
    _sklearn.set_stock_hdbscan_centers(again, X)

    def costs(medoids: Any) -> Any:  # since two members can be equally central
        members = model.labels_ == np.arange(len(medoids))[:, None]
        distances = pairwise_distances(medoids, X, model.metric, **model.metric_params or {})
        return (distances * members) @ model.probabilities_

    found = []
    if hasattr(again, "centroids_"):
        found += case.gaps("centroids_", model.centroids_, again.centroids_, case.magnitude)
    if hasattr(again, "medoids_"):
        floor = len(X) * _noise(case) / case.tolerance
        found += case.gaps(
            "the cost of medoids_", costs(model.medoids_), costs(again.medoids_), floor
        )
    return found


def _noise(case: Comparison) -> float:
    """By how much scikit-learn's brute force can miss a distance."""
    if case.theirs.metric not in _EUCLIDEAN:
        return case.rounding * (case.theirs.metric == "cosine")
    return float(_DISTANCE_NOISE * case.magnitude * np.sqrt(case.X.shape[1]))


def _have_same_clusters(first: Any, second: Any) -> bool:
    names = "core_sample_indices_", "labels_"
    return all(np.array_equal(getattr(first, name), getattr(second, name)) for name in names)


def _grows(smaller: Any, larger: Any) -> bool:
    cores = smaller.core_sample_indices_
    return bool(
        np.isin(cores, larger.core_sample_indices_).all()
        and _is_within(smaller.labels_[cores], larger.labels_[cores])
        and (larger.labels_[smaller.labels_ >= 0] >= 0).all()
    )


def _is_within(parts: Any, wholes: Any) -> bool:
    """Whether all that share a label in `parts` share one in `wholes`."""
    return len(set(zip(parts.tolist(), wholes.tolist(), strict=True))) == len(set(parts.tolist()))
