"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.compat.sklearn_private import RELEASE, Array


def prepare_kmeans(
    model: Any, shape: tuple[int, int], variances: Array, *, is_sparse: bool
) -> tuple[int, float]:
    """Check the parameters and set the private attributes. Return `n_init` and the tolerance."""
    from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

    tol, model.tol = model.tol, 0  # with no tolerance, the check reads only the shape of X
    model._check_params_vs_input(np.broadcast_to(0.0, shape))
    model.tol = tol
    model._tol = variances.mean() * tol if tol or (RELEASE >= (1, 10) and not is_sparse) else 0
    model._n_threads = _openmp_effective_n_threads()
    model._n_features_out = int(model.n_clusters)
    return model._n_init, model._tol


def is_same_clustering(labels: Array, others: Array, clusters: int) -> bool:
    from sklearn.cluster._k_means_common import _is_same_clustering

    return _is_same_clustering(labels, others, clusters)


def dbscan_graph(distances: Any) -> Any:
    """A sparse matrix of distances, in the form from which DBSCAN takes `components_`."""
    from sklearn.neighbors import sort_graph_by_row_values

    graph = distances.copy()
    with warnings.catch_warnings(action="ignore", category=sparse.SparseEfficiencyWarning):
        graph.setdiag(graph.diagonal())
    if RELEASE >= (1, 9):
        return sort_graph_by_row_values(graph, warn_when_not_sorted=False)
    for _ in ("fit", "radius_neighbors"):  # each of which warns of unsorted rows
        sort_graph_by_row_values(graph, copy=True)
    return graph


HDBSCAN_LINKAGE = "_single_linkage_tree_"


def prepare_hdbscan(model: Any, points: Any) -> int:
    """Set the private attributes, and return `min_samples`. Distances are not kept as points."""
    model._metric_params = model.metric_params or {}
    if points is not None:
        model._raw_data = points
    model._min_samples = model.min_cluster_size if model.min_samples is None else model.min_samples
    return int(model._min_samples)


def set_hdbscan_clusters(
    model: Any, tails: Array, heads: Array, lengths: Array, row_sums: Array | None
) -> None:
    """From the edges of a spanning tree, which leaves out the rows whose sums are not finite."""
    from sklearn.cluster._hdbscan import hdbscan

    edges = np.empty(len(lengths), hdbscan.MST_edge_dtype)
    edges["current_node"], edges["next_node"], edges["distance"] = tails, heads, lengths
    linkage = hdbscan._process_mst(edges)
    labels, strengths = _hdbscan_clusters(model, linkage)
    if row_sums is not None:
        is_finite, is_missing = np.isfinite(row_sums), np.isnan(row_sums)
        left_out = set(np.r_[np.flatnonzero(np.isinf(row_sums)), np.flatnonzero(is_missing)])
        kept = dict(enumerate(np.flatnonzero(is_finite)))
        linkage = hdbscan.remap_single_linkage_tree(linkage, kept, left_out)
        missing, infinite = (hdbscan._OUTLIER_ENCODING[kind] for kind in ("missing", "infinite"))
        found = labels, strengths
        labels = np.where(is_missing, missing["label"], infinite["label"]).astype(np.int32)
        strengths = np.where(is_missing, missing["prob"], infinite["prob"])
        labels[is_finite], strengths[is_finite] = found
    model._single_linkage_tree_, model.labels_, model.probabilities_ = linkage, labels, strengths


def hdbscan_clusters_of_own_tree(model: Any, kept: Array) -> tuple[Array, Array]:
    """The labels and probabilities of the finite rows, which `kept` marks."""
    linkage = model._single_linkage_tree_[: kept.sum() - 1].copy()
    numbers = np.append(kept, np.ones(len(kept), bool)).cumsum() - 1
    for side in ("left_node", "right_node"):
        linkage[side] = numbers[linkage[side]]
    return _hdbscan_clusters(model, linkage)


def _hdbscan_clusters(model: Any, linkage: Array) -> tuple[Array, Array]:
    from sklearn.cluster._hdbscan._tree import tree_to_labels

    return tree_to_labels(
        linkage,
        min_cluster_size=model.min_cluster_size,
        cluster_selection_method=model.cluster_selection_method,
        allow_single_cluster=model.allow_single_cluster,
        cluster_selection_epsilon=model.cluster_selection_epsilon,
        max_cluster_size=model.max_cluster_size,
    )


def set_stock_hdbscan_centers(model: Any, points: Any) -> None:
    model._weighted_cluster_center(points)


def warn_of_unused_clusters(wanted: int, found: int) -> None:
    from sklearn.cluster import KMeans

    points = np.minimum(np.arange(wanted), found - 1).reshape(-1, 1) * float(wanted)
    KMeans(wanted, init=points, n_init=1, max_iter=1).fit(points)
