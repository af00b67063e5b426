"""Verification of DBSCAN and HDBSCAN, where a pair at `eps` or tied edges can fall either way."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import pairwise_distances

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.cluster import _sklearn
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    Finding,
    as_good,
    differs,
    differs_if_any,
    unverifiable,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR

if TYPE_CHECKING:
    from sklearn.cluster import DBSCAN, HDBSCAN

_DensityModel: TypeAlias = "DBSCAN | HDBSCAN"

_LINKAGE = _sklearn.HDBSCAN_LINKAGE
HDBSCAN_JUDGED = (_LINKAGE, "labels_", "probabilities_", "centroids_", "medoids_")

# scikit-learn computes distances from dot products, so they are off by this share of a row's norm.
_DISTANCE_NOISE = 1e-7
_MAX_CUTS = 16
_EUCLIDEAN = ("euclidean", "l2", "minkowski", "p")
_TOO_FAR_FROM_ZERO = unverifiable("the rows are too far from zero for scikit-learn's distances")


def judge_dbscan(case: Comparison[DBSCAN]) -> Finding:
    """Accept clusters between scikit-learn's for a slightly smaller and a slightly larger `eps`."""
    if not (gaps := case.attribute_gaps(["core_sample_indices_", "labels_"])):
        return differs_if_any(case.attribute_gaps(["components_"]))
    eps, weights = case.theirs.eps, case.weights
    # A tree's distances come from differences, which lose no digits far from zero.
    uses_tree = case.theirs.metric in _EUCLIDEAN and not sparse.issparse(case.X)
    margin = min((0 if uses_tree else _distance_error(case)) + case.rounding * eps, eps / 2)
    inner, outer = (
        clone(case.theirs)
        .set_params(eps=eps + sign * margin, algorithm="ball_tree" if uses_tree else "auto")
        .fit(case.X, sample_weight=weights + sign * case.rounding * abs(weights))
        for sign in (-1, 1)
    )
    is_unambiguous = _have_same_clusters(inner, outer)
    is_between = _is_nested(inner, case.ours) and _is_nested(case.ours, outer)
    if not (_have_same_clusters(case.ours, inner) if is_unambiguous else is_between):
        return differs(*gaps)
    cores = case.X[case.ours.core_sample_indices_]
    is_wrong = (
        cores.shape[0]
        and abs(case.ours.components_ - cores).max() > case.tolerance * case.magnitude
    )
    if is_wrong and case.theirs.metric != "precomputed":
        return differs("components_ does not hold the core points")
    if is_unambiguous:
        return as_good("it has the clusters of exact distances, which scikit-learn rounds")
    if margin > NEAR * eps:
        return _TOO_FAR_FROM_ZERO
    return as_good("a pair is on the radius, or weights add up to min_samples, to rounding")


def judge_hdbscan(case: Comparison[HDBSCAN]) -> Finding:
    """Accept a tree with scikit-learn's heights and cuts, if the clusters are that tree's own."""
    ours, theirs = (getattr(model, _LINKAGE)["value"] for model in (case.ours, case.theirs))
    is_same = not case.attribute_gaps(name for name in HDBSCAN_JUDGED if name != _LINKAGE)
    is_brute = case.theirs.algorithm == "brute" or sparse.issparse(case.X)
    noise = _distance_error(case) if is_brute or case.theirs.metric == "cosine" else 0.0
    if found := case.row_gaps("the tree's heights", ours, theirs, noise / case.tolerance):
        return differs(*found)
    heights = theirs[np.isfinite(theirs)]
    steps = np.flatnonzero(np.diff(heights) > 4 * (noise + case.tolerance * heights[1:]))
    for step in steps[:: -(len(steps) // _MAX_CUTS + 1)]:
        cut = heights[step : step + 2].mean()
        a, b = (model.dbscan_clustering(cut, 1) for model in (case.ours, case.theirs))
        if not (_is_refinement(a, b) and _is_refinement(b, a)):
            return differs(f"the tree differs where it is cut at {cut:.4g}")
    is_finite = case.theirs.labels_ >= -1
    labels, probabilities = _sklearn.recompute_hdbscan_clusters(case.ours, is_finite)
    found = [
        *case.gaps("labels_", case.ours.labels_[~is_finite], case.theirs.labels_[~is_finite]),
        *case.gaps("labels_", case.ours.labels_[is_finite].astype(labels.dtype), labels),
        *case.gaps("probabilities_", case.ours.probabilities_[is_finite], probabilities),
    ] or _center_gaps(case)
    if found or is_same:
        return differs_if_any(found)
    if noise > NEAR * heights.mean():
        return _TOO_FAR_FROM_ZERO
    return as_good("equal distances are joined in another order")


def _center_gaps(case: Comparison[HDBSCAN]) -> list[str]:
    model = case.ours
    if not model.store_centers or model.labels_.max() < 0:
        return []
    X, recomputed = case.X.astype(np.float64), copy.copy(model)
    _sklearn.set_hdbscan_centers(recomputed, X)

    def costs(medoids: HostArray) -> HostArray:  # since two members can be equally central
        members = model.labels_ == np.arange(len(medoids))[:, None]
        distances = pairwise_distances(medoids, X, model.metric, **model.metric_params or {})
        return (distances * members) @ model.probabilities_

    found = []
    if hasattr(recomputed, "centroids_"):
        found += case.gaps("centroids_", model.centroids_, recomputed.centroids_, case.magnitude)
    if hasattr(recomputed, "medoids_"):
        floor = len(X) * _distance_error(case) / case.tolerance
        found += case.gaps(
            "the cost of medoids_", costs(model.medoids_), costs(recomputed.medoids_), floor
        )
    return found


def _distance_error(case: Comparison[_DensityModel]) -> float:
    """Return by how much scikit-learn's brute force can miss a distance."""
    if case.theirs.metric not in _EUCLIDEAN:
        return case.rounding * (case.theirs.metric == "cosine")
    return float(_DISTANCE_NOISE * case.magnitude * np.sqrt(case.X.shape[1]))


def _have_same_clusters(first: DBSCAN, second: DBSCAN) -> bool:
    names = "core_sample_indices_", "labels_"
    return all(np.array_equal(getattr(first, name), getattr(second, name)) for name in names)


def _is_nested(smaller: DBSCAN, larger: DBSCAN) -> bool:
    """Tell whether the second clustering only adds to the first, and merges its clusters."""
    cores = smaller.core_sample_indices_
    return bool(
        np.isin(cores, larger.core_sample_indices_).all()
        and _is_refinement(smaller.labels_[cores], larger.labels_[cores])
        and (larger.labels_[smaller.labels_ >= 0] >= 0).all()
    )


def _is_refinement(fine: HostArray, coarse: HostArray) -> bool:
    """Tell whether all rows that share a label in `fine` share one in `coarse`."""
    return len(set(zip(fine.tolist(), coarse.tolist(), strict=True))) == len(set(fine.tolist()))
