"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils import check_random_state

from pytest_gpuaccel.compat.sklearn_private import RELEASE
from pytest_gpuaccel.compat.swapping import replaced
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.cluster import excess_of_mass

if TYPE_CHECKING:
    from sklearn.cluster import HDBSCAN, KMeans, MiniBatchKMeans

HDBSCAN_LINKAGE = "_single_linkage_tree_"
# Before this release, `kmeans_plusplus` checked its input and then used it as given.
SEEDING_CONVERTS_INPUT = RELEASE >= (1, 10)
# Before this release, a mini-batch was drawn uniformly, and its rows kept their weights.
BATCHES_ARE_DRAWN_BY_WEIGHT = RELEASE >= (1, 9)
# What later steps of MiniBatchKMeans depend on, and what only its rule for stopping does.
MINIBATCH_COUNTS = "_counts"
MINIBATCH_COUNTERS = (MINIBATCH_COUNTS, "_n_since_last_reassign", "_random_state")
MINIBATCH_PROGRESS = ("_ewa_inertia", "_ewa_inertia_min", "_no_improvement")


def prepare_kmeans(
    model: KMeans, shape: tuple[int, ...], variances: HostArray, *, is_sparse: bool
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


def is_same_clustering(labels: HostArray, others: HostArray, n_clusters: int) -> bool:
    """Tell whether two labellings differ only in how they number the clusters."""
    from sklearn.cluster._k_means_common import _is_same_clustering

    return _is_same_clustering(labels, others, n_clusters)


def dbscan_graph(distances: Any) -> Any:
    """Return sparse distances in the form from which DBSCAN takes `components_`."""
    from sklearn.neighbors import sort_graph_by_row_values

    graph = distances.copy()
    with warnings.catch_warnings(action="ignore", category=sparse.SparseEfficiencyWarning):
        graph.setdiag(graph.diagonal())
    if RELEASE >= (1, 9):
        return sort_graph_by_row_values(graph, warn_when_not_sorted=False)
    for _ in ("fit", "radius_neighbors"):  # each of which warns of unsorted rows
        sort_graph_by_row_values(graph, copy=True)
    return graph


def prepare_hdbscan(model: HDBSCAN, points: object) -> int:
    """Set the private attributes, and return `min_samples`. `points` is None for distances."""
    model._metric_params = model.metric_params or {}
    if points is not None:
        model._raw_data = points
    model._min_samples = model.min_cluster_size if model.min_samples is None else model.min_samples
    return int(model._min_samples)


def set_hdbscan_clusters(
    model: HDBSCAN,
    sources: HostArray,
    targets: HostArray,
    weights: HostArray,
    row_sums: HostArray | None,
) -> None:
    """Set the tree, the labels and the probabilities from the edges of a spanning tree.

    With `row_sums`, the edges leave out the rows whose sums are not finite.
    """
    from sklearn.cluster._hdbscan import hdbscan

    edges = np.empty(len(weights), hdbscan.MST_edge_dtype)
    edges["current_node"], edges["next_node"], edges["distance"] = sources, targets, weights
    linkage = hdbscan._process_mst(edges)
    labels, probabilities = _quick_hdbscan_clusters(model, linkage)
    if row_sums is not None:
        is_finite, is_missing = np.isfinite(row_sums), np.isnan(row_sums)
        left_out = set(np.r_[np.flatnonzero(np.isinf(row_sums)), np.flatnonzero(is_missing)])
        original_index = dict(enumerate(np.flatnonzero(is_finite)))
        linkage = hdbscan.remap_single_linkage_tree(linkage, original_index, left_out)
        missing, infinite = (hdbscan._OUTLIER_ENCODING[kind] for kind in ("missing", "infinite"))
        found = labels, probabilities
        labels = np.where(is_missing, missing["label"], infinite["label"]).astype(np.int32)
        probabilities = np.where(is_missing, missing["prob"], infinite["prob"])
        labels[is_finite], probabilities[is_finite] = found
    model._single_linkage_tree_ = linkage
    model.labels_, model.probabilities_ = labels, probabilities


def recompute_hdbscan_clusters(model: HDBSCAN, is_finite: HostArray) -> tuple[HostArray, HostArray]:
    """Return the finite rows' labels and probabilities, recomputed from the model's own tree."""
    linkage = model._single_linkage_tree_[: is_finite.sum() - 1].copy()
    compact_index = np.append(is_finite, np.ones(len(is_finite), bool)).cumsum() - 1
    for side in ("left_node", "right_node"):
        linkage[side] = compact_index[linkage[side]]
    return _hdbscan_clusters(model, linkage)


def _quick_hdbscan_clusters(model: HDBSCAN, linkage: HostArray) -> tuple[HostArray, HostArray]:
    n_points = len(linkage) + 1
    is_usual = model.cluster_selection_method == "eom" and not (
        model.allow_single_cluster or model.cluster_selection_epsilon
    )
    if n_points <= excess_of_mass.MAX_PLAIN_POINTS or not is_usual:
        return _hdbscan_clusters(model, linkage)
    return excess_of_mass.select_clusters(linkage, model.min_cluster_size, model.max_cluster_size)


def _hdbscan_clusters(model: HDBSCAN, linkage: HostArray) -> tuple[HostArray, HostArray]:
    from sklearn.cluster._hdbscan._tree import tree_to_labels

    return tree_to_labels(
        linkage,
        min_cluster_size=model.min_cluster_size,
        cluster_selection_method=model.cluster_selection_method,
        allow_single_cluster=model.allow_single_cluster,
        cluster_selection_epsilon=model.cluster_selection_epsilon,
        max_cluster_size=model.max_cluster_size,
    )


def set_hdbscan_centers(model: HDBSCAN, points: HostArray) -> None:
    """Set the centroids or the medoids with scikit-learn's own code."""
    model._weighted_cluster_center(points)


def warn_of_unused_clusters(n_clusters: int, n_distinct: int) -> None:
    """Have scikit-learn warn that it found fewer distinct clusters, by a tiny fit that does."""
    from sklearn.cluster import KMeans

    points = np.minimum(np.arange(n_clusters), n_distinct - 1).reshape(-1, 1) * float(n_clusters)
    KMeans(n_clusters, init=points, n_init=1, max_iter=1).fit(points)


def children_of_merges(merges: HostArray) -> HostArray:
    """Return the two nodes that each merge joins, from a point in each and ascending distances."""
    from sklearn.cluster._hierarchical_fast import single_linkage_label

    return single_linkage_label(merges)[:, :2].astype(np.intp)


def cut_tree(children: HostArray, n_clusters: int) -> HostArray:
    """Return each leaf's cluster, numbered as AgglomerativeClustering numbers them."""
    from sklearn.cluster._agglomerative import _hc_cut

    return _hc_cut(n_clusters, children, len(children) + 1)


class MinibatchSizes(NamedTuple):
    """The rows of a batch, the rows that a start is chosen from, and the number of starts."""

    batch: int
    init: int
    n_init: int


def prepare_minibatch(
    model: MiniBatchKMeans, shape: tuple[int, ...], dtype: DTypeLike, variances: HostArray | None
) -> None:
    """Check the parameters, and set the private attributes as they are before any step."""
    from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

    with replaced(model, tol=0):  # the check then reads only the shape of X
        model._check_params_vs_input(np.broadcast_to(0.0, shape))
    if model.tol and variances is not None:
        model._tol = variances.mean() * model.tol
    model._n_threads = _openmp_effective_n_threads()
    model._counts = np.zeros(model.n_clusters, dtype)
    model._n_since_last_reassign = 0


def reset_minibatch_progress(model: MiniBatchKMeans) -> None:
    """Set what the rule for stopping starts from."""
    model._ewa_inertia = model._ewa_inertia_min = None
    model._no_improvement = 0


def minibatch_sizes(model: MiniBatchKMeans) -> MinibatchSizes:
    """Return the sizes that `prepare_minibatch` has settled."""
    return MinibatchSizes(int(model._batch_size), int(model._init_size), int(model._n_init))


def minibatch_counts(model: MiniBatchKMeans) -> HostArray:
    """Return the weight of all the rows that each centre has been given."""
    return model._counts


def set_minibatch_counts(model: MiniBatchKMeans, counts: HostArray) -> None:
    """Replace what `minibatch_counts` returns."""
    model._counts = counts


def set_centers(model: MiniBatchKMeans, centers: HostArray) -> None:
    """Set the centres, and with them the number of columns of a transform."""
    model.cluster_centers_, model._n_features_out = centers, len(centers)


def is_reassignment_due(model: MiniBatchKMeans) -> bool:
    """Count a step. Call it once for each, while the model has the counts from before it."""
    return bool(model._random_reassign())


def has_minibatch_converged(
    model: MiniBatchKMeans, step: int, n_steps: int, n_samples: int, shift: float, inertia: float
) -> bool:
    """Apply scikit-learn's rule for stopping, which also prints the progress for `verbose`."""
    return bool(model._mini_batch_convergence(step, n_steps, n_samples, shift, inertia))


def estimated_inertia(model: MiniBatchKMeans, weights: HostArray) -> float:
    """Return the inertia of all the rows, as the moving average over the batches has it."""
    return model._ewa_inertia * (weights.sum() if BATCHES_ARE_DRAWN_BY_WEIGHT else len(weights))


def partial_fit_generator(model: MiniBatchKMeans) -> np.random.RandomState:
    """Return the generator that the model keeps from one `partial_fit` to the next."""
    if not hasattr(model, "_random_state"):
        model._random_state = check_random_state(model.random_state)
    return model._random_state


def labels_by_rotation(
    method: str, coordinates: HostArray, generator: np.random.RandomState
) -> HostArray:
    """Return SpectralClustering's labels for `assign_labels` "cluster_qr" or "discretize"."""
    from sklearn.cluster._spectral import cluster_qr, discretize

    if method == "cluster_qr":
        return cluster_qr(coordinates)
    return discretize(coordinates, random_state=generator)
