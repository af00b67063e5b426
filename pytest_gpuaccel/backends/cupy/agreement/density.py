"""Clusterings by density, where a pair on the radius or a tie between edges can fall either way."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import pairwise_distances

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.comparison import Case

_LINKAGE = sklearn_private.HDBSCAN_LINKAGE
HDBSCAN_JUDGED = (_LINKAGE, "labels_", "probabilities_", "centroids_", "medoids_")

# scikit-learn finds distances from products, which leaves them this share of a row's length off.
_DISTANCE_NOISE = 1e-7
_MOST_CUTS = 16


def own_labels(case: Case) -> list[str]:
    return case.gaps("the output", case.output, case.ours.labels_)


def dbscan(case: Case) -> list[str]:
    """Other clusters must lie between stock's for a slightly smaller and a larger radius."""
    if not (gaps := case.attribute_gaps(["core_sample_indices_", "labels_"])):
        return case.attribute_gaps(["components_"])
    eps, rows = case.theirs.eps, case.X.shape[0]
    weights = sklearn_private.check_sample_weight(case.argument("sample_weight"), rows, np.float64)
    margin = min(_noise(case) + case.tolerance * eps, eps / 2)
    inner, outer = (
        clone(case.theirs)
        .set_params(eps=eps + sign * margin)
        .fit(case.X, sample_weight=weights + sign * case.tolerance * abs(weights))
        for sign in (-1, 1)
    )
    is_settled = all(
        np.array_equal(getattr(inner, name), getattr(outer, name))
        for name in ("core_sample_indices_", "labels_")
    )
    return [] if not is_settled and _grows(inner, case.ours) and _grows(case.ours, outer) else gaps


def hdbscan(case: Case) -> list[str]:
    """Another tree must have stock's heights and cuts, and the clusters that stock finds in it."""
    ours, theirs = (getattr(model, _LINKAGE)["value"] for model in (case.ours, case.theirs))
    if found := case.gaps("the tree's heights", ours, theirs, _noise(case) / case.tolerance):
        return found
    heights = theirs[np.isfinite(theirs)]
    steps = np.flatnonzero(np.diff(heights) > 4 * (_noise(case) + case.tolerance * heights[1:]))
    for step in steps[:: -(len(steps) // _MOST_CUTS + 1)]:
        cut = heights[step : step + 2].mean()
        a, b = (model.dbscan_clustering(cut, 1) for model in (case.ours, case.theirs))
        if not (_is_within(a, b) and _is_within(b, a)):
            return [f"the tree differs where it is cut at {cut:.4g}"]
    kept = case.theirs.labels_ >= -1
    labels, strengths = sklearn_private.hdbscan_clusters_of_own_tree(case.ours, kept)
    return [
        *case.gaps("labels_", case.ours.labels_[~kept], case.theirs.labels_[~kept]),
        *case.gaps("labels_", case.ours.labels_[kept].astype(labels.dtype), labels),
        *case.gaps("probabilities_", case.ours.probabilities_[kept], strengths),
    ] or _centers(case)


def _centers(case: Case) -> list[str]:
    model = case.ours
    if not model.store_centers or model.labels_.max() < 0:
        return []
    X, again = case.X.astype(np.float64), copy.copy(model)
    sklearn_private.set_stock_hdbscan_centers(again, X)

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


def _noise(case: Case) -> float:
    if case.theirs.metric in ("cosine", "precomputed"):
        return case.tolerance * (case.theirs.metric == "cosine")
    return float(_DISTANCE_NOISE * case.magnitude * np.sqrt(case.X.shape[1]))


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
