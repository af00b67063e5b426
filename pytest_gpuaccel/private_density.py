"""scikit-learn's private names and release differences, for DBSCAN, HDBSCAN and TSNE."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.sklearn_private import _RELEASE, Array, _replaced

# DBSCAN


def dbscan_graph(distances: Any) -> Any:
    """A sparse matrix of distances, in the form from which DBSCAN takes `components_`."""
    from sklearn.neighbors import sort_graph_by_row_values

    graph = distances.copy()
    with warnings.catch_warnings(action="ignore", category=sparse.SparseEfficiencyWarning):
        graph.setdiag(graph.diagonal())
    if _RELEASE >= (1, 9):
        return sort_graph_by_row_values(graph, warn_when_not_sorted=False)
    for _ in ("fit", "radius_neighbors"):  # each of which warns of unsorted rows
        sort_graph_by_row_values(graph, copy=True)
    return graph


# HDBSCAN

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


# TSNE


def prepare_tsne(model: Any, X: Any) -> int:
    """Check the parameters against the input as it was given, and return `max_iter`."""
    model._check_params_vs_input(X)
    if _RELEASE >= (1, 7):
        return int(model.max_iter)
    # The stock method settles the deprecated `n_iter`, and warns of it.
    rows = np.zeros((X.shape[0], 1))
    with _replaced(model, _fit=lambda rows: rows):
        model.fit_transform(rows)
    return int(model._max_iter)


def tsne_exploring_steps(model: Any) -> int:
    return model._EXPLORATION_MAX_ITER


def tsne_steps_between_checks(model: Any) -> int:
    return model._N_ITER_CHECK


def tsne_pca(model: Any, generator: np.random.RandomState) -> Any:
    """Before 1.8 its solver is one that refuses sparse input, as TSNE then does."""
    from sklearn.decomposition import PCA

    solver = "auto" if _RELEASE >= (1, 8) else "randomized"
    return PCA(model.n_components, svd_solver=solver, random_state=generator)


def tsne_affinities(graph: Any, perplexity: float) -> Any:
    """From a graph of the squared distances to each point's neighbours."""
    from sklearn.manifold._t_sne import _joint_probabilities_nn

    return _joint_probabilities_nn(graph, perplexity, 0)


def tsne_divergence(affinities: Any, embedding: Array) -> float:
    from sklearn.manifold._t_sne import _kl_divergence_bh

    freedom = max(embedding.shape[1] - 1, 1)
    return _kl_divergence_bh(embedding.flatten(), affinities, freedom, *embedding.shape, 0.2)[0]
