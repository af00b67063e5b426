"""AgglomerativeClustering. The GPU finds the merges, and the host cuts their tree."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.cluster import _sklearn, agglomerative_verification, linkage
from pytest_gpuaccel.engine.cluster.label_verification import judge_labels
from pytest_gpuaccel.engine.cluster.mst import MutualReachability, minimum_spanning_tree
from pytest_gpuaccel.engine.cluster.prim import prim_on_all_pairs
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.neighbors import PRECOMPUTED, Metric, Search, inputs, named_metric
from pytest_gpuaccel.engine.parameters import NUMBER, NUMBER_OR_NONE, Parameters
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.cluster import AgglomerativeClustering

_METRICS = (
    *("chebyshev", "cityblock", "cosine", "euclidean", "l1", "l2", "manhattan", "minkowski"),
    PRECOMPUTED.name,
)
# Under this, no distance overflows, and neither does Ward's sum of squares.
_MAX_MAGNITUDE = 1e130
_TOO_LARGE = Reason(
    "unsupported-input",
    "the values are so large that the distances between clusters could overflow",
    "scale the input down",
    "overflow",
)
# With these, the mutual reachability distance is the distance itself.
_PLAIN_DISTANCES = MutualReachability(min_samples=1, alpha=1.0, core_alpha=1.0)


def fit(job: Job[AgglomerativeClustering], X: UserInput, y: UserInput = None) -> None:
    """Build the whole tree, and cut it."""
    model, device = job.model, job.device
    metric = named_metric(model.metric, None)
    rows = job.load_dense(job.validate(X, reset=True, dtype="numeric"))
    _check_parameters(model)
    _check_rows(device, metric, rows, model.n_clusters or 0)
    if model.linkage == "single":
        merges = _spanning_tree_edges(device, metric, rows)
    else:
        merges = linkage.find_merges(
            device, model.linkage, partial(_all_distances, device, metric, rows)
        )
    merges = merges[np.argsort(merges[:, 2], kind="stable")]

    children = _sklearn.children_of_merges(merges)
    # SciPy puts the lower node first. scikit-learn's own single linkage does not.
    is_scipys = model.linkage != "single" or metric.name in ("cosine", PRECOMPUTED.name)
    if is_scipys:
        children.sort(axis=1)
    model.children_, model.n_connected_components_, model.n_leaves_ = children, 1, len(rows)
    if model.distance_threshold is not None or model.compute_distances:
        model.distances_ = merges[:, 2].copy()
    if model.distance_threshold is None:
        model.n_clusters_ = model.n_clusters
    else:
        model.n_clusters_ = 1 + np.count_nonzero(merges[:, 2] >= model.distance_threshold)
    model.labels_ = _sklearn.cut_tree(children, model.n_clusters_)
    if is_scipys and metric != PRECOMPUTED:
        _warn_if_like_distances(device, rows)


def fit_predict(job: Job[AgglomerativeClustering], X: UserInput, y: UserInput = None) -> Output:
    """Find the clusters, and return their labels."""
    fit(job, X)
    return output_labels(job, job.model.labels_)


def _check_parameters(model: AgglomerativeClustering) -> None:
    """Fit scikit-learn's own on two points, which raises unless these settings go together."""
    from sklearn.cluster import AgglomerativeClustering

    AgglomerativeClustering(
        None if model.n_clusters is None else 1,
        metric=model.metric,
        compute_full_tree=model.compute_full_tree,
        linkage=model.linkage,
        distance_threshold=model.distance_threshold,
    ).fit(np.eye(2))


def _warn_if_like_distances(device: Device, X: DeviceArray) -> None:
    """Have SciPy warn of points that look like their own distances, by a tiny fit that does."""
    from sklearn.cluster import AgglomerativeClustering

    if len(X) != X.shape[1] or float(abs(X.diagonal()).max()) > 1e-8 or float(X.min()) < 0:
        return
    if device.xp.allclose(X, X.T):
        AgglomerativeClustering().fit(inputs.two_points(is_sparse=False))


def _check_rows(device: Device, metric: Metric, X: DeviceArray, n_clusters: int) -> None:
    inputs.check_size(X)
    if len(X) < max(n_clusters, 2) or (metric == PRECOMPUTED and len(X) != X.shape[1]):
        raise RefusedInput
    if metric.name == "cosine" and not device.download((X != 0).any(axis=1)).all():
        raise RefusedInput
    # NaN fails too, which `assume_finite` lets through and on which the chain would find no end.
    if not (float(X.min()) > -_MAX_MAGNITUDE and float(X.max()) < _MAX_MAGNITUDE):
        raise RefusedInput(_TOO_LARGE)


def _all_distances(device: Device, metric: Metric, X: DeviceArray) -> DeviceArray:
    """Return a new matrix in float64. Of precomputed ones, only the upper triangle counts."""
    if metric != PRECOMPUTED:
        return Search(device, metric, X).pairwise_distances()
    distances = X.astype(np.float64)
    linkage.mirror_upper_triangle(device, distances)
    return distances


def _spanning_tree_edges(device: Device, metric: Metric, X: DeviceArray) -> HostArray:
    """Return single linkage's merges. Each joins a point to the one that Prim's added before it."""
    if metric == PRECOMPUTED:
        no_cores = np.full(len(X), -np.inf)
        tree = prim_on_all_pairs(device, _all_distances(device, metric, X), no_cores, 1.0)
    else:
        tree = minimum_spanning_tree(device, metric, X, _PLAIN_DISTANCES)
    return np.column_stack([tree.order[:-1], tree.order[1:], tree.weights])


_RULES = (
    FallbackRule(
        "metric",
        lambda metric: not (isinstance(metric, str) and metric in _METRICS),
        "other than Euclidean, Manhattan, Chebyshev, cosine or precomputed",
        "use metric='euclidean', 'manhattan', 'chebyshev' or 'cosine', or pass the distances with "
        "metric='precomputed'",
    ),
    FallbackRule(
        "connectivity",
        lambda connectivity: connectivity is not None,
        "other than `None`",
        "leave it out, if it is there only for speed",
    ),
    FallbackRule(
        "memory",
        lambda memory: memory is not None,
        "other than `None`",
        "leave it out, and the GPU builds the tree for each fit",
    ),
)
SPECS = (
    EstimatorSpec(
        "AgglomerativeClustering",
        {"fit": fit, "fit_predict": fit_predict},
        _RULES,
        verifier=Verifier(
            judged=agglomerative_verification.JUDGED,
            judge_fit=agglomerative_verification.judge_fit,
            judge_output=judge_labels,
        ),
        parameters=Parameters(
            "compute_distances",
            compute_full_tree=(NUMBER, "auto"),
            connectivity=(None,),
            distance_threshold=NUMBER_OR_NONE,
            linkage=(*linkage.LINKAGES, "single"),
            memory=(None,),
            metric=_METRICS,
            n_clusters=NUMBER_OR_NONE,
        ),
    ),
)
