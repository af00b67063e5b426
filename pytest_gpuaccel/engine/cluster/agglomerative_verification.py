"""Verification of AgglomerativeClustering, whose tree depends on the order of tied merges."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import cdist

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.cluster import _sklearn
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    differs_if_any,
    unverifiable,
)

if TYPE_CHECKING:
    from sklearn.cluster import AgglomerativeClustering

JUDGED = ("children_", "distances_", "labels_", "n_clusters_")
_SCIPY_NAMES = {"l1": "cityblock", "manhattan": "cityblock", "l2": "euclidean"}
# Both sides work in float64, whatever the input's precision.
_TIE = 1e-10
# A cosine distance is one less a similarity, so its rounding does not shrink with it.
_COSINE_ROUNDING = 1e-14
# The replay holds all the distances, which scikit-learn's single linkage does not need.
_MAX_REPLAYED_SINGLE = 20_000


def judge_fit(case: Comparison[AgglomerativeClustering]) -> Finding:
    """Accept another tree only if each of its merges joins two clusters that are nearest."""
    if not (gaps := case.attribute_gaps(JUDGED)):
        return SAME
    ours = case.ours
    if not _is_tree(ours.children_):
        return differs(*gaps, "children_ is not a tree")
    n_clusters = ours.n_clusters or 1 + np.count_nonzero(ours.distances_ >= ours.distance_threshold)
    labels = _sklearn.cut_tree(ours.children_, int(n_clusters))
    if ours.n_clusters_ != n_clusters or (ours.labels_ != labels).any():
        return differs(*gaps, "the labels are not a cut of its own tree")
    if ours.linkage == "single" and len(labels) > _MAX_REPLAYED_SINGLE:
        too_many = unverifiable("there are too many rows to replay another order of tied merges")
        return differs_if_any(case.attribute_gaps(["distances_"]), too_many)
    if (heights := _replayed_heights(ours, _distances(ours.metric, case.X))) is None:
        return differs(*gaps, "a merge joins clusters that are not the nearest")
    is_kept = ours.compute_distances or ours.distance_threshold is not None
    return differs_if_any(
        case.gaps("distances_", ours.distances_, heights) if is_kept else [],
        as_good("equal distances are joined in another order"),
    )


def _is_tree(children: HostArray) -> bool:
    """Tell whether each node but the root is the child of one later node."""
    parents = np.arange(len(children)) + len(children) + 1
    is_each_once = np.array_equal(np.sort(children, axis=None), np.arange(children.size))
    return is_each_once and bool((children.max(axis=1) < parents).all())


def _distances(metric: str, X: HostArray) -> HostArray:
    if metric != "precomputed":
        return cdist(X, X, _SCIPY_NAMES.get(metric, metric))
    upper = np.triu(X.astype(np.float64), 1)
    return upper + upper.T


def _replayed_heights(model: AgglomerativeClustering, distances: HostArray) -> HostArray | None:
    """Return each merge's distance, or None if one of them should not have come when it did."""
    n_points = len(distances)
    np.fill_diagonal(distances, np.inf)
    row_of_node, sizes, heights = list(range(n_points)), np.ones(n_points), list[float]()
    for children in model.children_:
        x, y = (row_of_node[child] for child in children)
        height = distances[x, y]
        slack = _TIE * abs(height) + _COSINE_ROUNDING * (model.metric == "cosine")
        if height - slack > distances[[x, y]].min() or (heights and height + slack < heights[-1]):
            return None
        merged = _to_union(model.linkage, distances, sizes, x, y)
        merged[[x, y]] = np.inf
        distances[y] = distances[:, y] = merged
        distances[:, x] = np.inf
        sizes[y] += sizes[x]
        row_of_node.append(y)
        heights.append(height)
    return np.array(heights)


def _to_union(linkage: str, distances: HostArray, sizes: HostArray, x: int, y: int) -> HostArray:
    """Return every cluster's distance to the union of two, by the Lance-Williams formula."""
    rows, own_sizes = distances[[x, y]], sizes[[x, y], None]
    if linkage in ("single", "complete"):
        return rows.min(axis=0) if linkage == "single" else rows.max(axis=0)
    if linkage == "average":
        return (own_sizes * rows).sum(axis=0) / own_sizes.sum()
    squares = ((sizes + own_sizes) * rows**2).sum(axis=0) - sizes * distances[x, y] ** 2
    return np.sqrt(squares / (sizes + own_sizes.sum()))
