"""HDBSCAN. The GPU finds the spanning tree, and the host cuts it into clusters."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import sklearn
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.cluster import _sklearn, density_verification
from pytest_gpuaccel.engine.cluster.label_verification import judge_labels
from pytest_gpuaccel.engine.cluster.mst import MutualReachability, minimum_spanning_tree
from pytest_gpuaccel.engine.job import FLOATS, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.neighbors import (
    ALGORITHMS,
    PARAMETERS_WITH_PRECOMPUTED,
    PRECOMPUTED,
    RULES_WITH_PRECOMPUTED,
    Metric,
    Search,
    inputs,
    named_metric,
)
from pytest_gpuaccel.engine.parameters import NUMBER, NUMBER_OR_NONE
from pytest_gpuaccel.engine.primitives import groups
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, take_rows
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.cluster import HDBSCAN

_SPARSE_DISTANCES = Reason(
    "unsupported-input",
    "a sparse matrix of distances is not supported on the GPU",
    "pass the points, or a dense matrix with np.inf for the missing distances",
    "sparse",
)


def fit(job: Job[HDBSCAN], X: UserInput, y: UserInput = None) -> None:
    """Build the single-linkage tree, and select its clusters."""
    model = job.model
    job.check_n_jobs()
    metric = named_metric(model.metric, model.metric_params)
    features = job.validate(X, reset=True, dtype=FLOATS, accept_sparse=["csr", "lil"])
    host_X: Any = None  # the points in float64, as an array or a sparse matrix
    loaded: Matrix
    if metric == PRECOMPUTED:
        loaded, row_sums = _load_distances(job, features), None
    else:
        host_X = job.device.download(X) if is_cupy_array(X) else features.array
        host_X = host_X.astype(np.float64, copy=False)
        loaded, row_sums = _load_finite_rows(job, features, host_X)
    inputs.check_size(loaded)
    min_samples = _sklearn.prepare_hdbscan(model, host_X)
    if len(loaded) < max(min_samples, 2):
        raise RefusedInput
    parameters = model.metric_params or {}
    _check_algorithm(model.algorithm, model.metric, is_sparse=features.is_sparse, **parameters)

    # scikit-learn's brute force also divides the core distances by `alpha`, and records each edge
    # as starting at the point that was added last.
    is_brute = model.algorithm == "brute" or features.is_sparse
    is_brute |= metric.name in ("cosine", PRECOMPUTED.name)
    alpha = float(model.alpha)
    reachability = MutualReachability(min_samples, alpha, core_alpha=alpha if is_brute else 1.0)
    tree = minimum_spanning_tree(job.device, metric, loaded, reachability)
    sources = tree.order[:-1] if is_brute else tree.sources
    _sklearn.set_hdbscan_clusters(model, sources, tree.order[1:], tree.weights, row_sums)

    if model.store_centers:
        if isinstance(loaded, CsrMatrix) or row_sums is not None:
            # scikit-learn raises for these, unless there is no cluster.
            _sklearn.set_hdbscan_centers(model, np.empty((0, loaded.shape[1])))
        else:
            _set_centers(job, metric, loaded, host_X)
    _warn_like_sklearn(model, is_disconnected=is_brute and bool(np.isinf(tree.weights).any()))


def fit_predict(job: Job[HDBSCAN], X: UserInput, y: UserInput = None) -> Output:
    """Find the clusters, and return their labels."""
    fit(job, X)
    return output_labels(job, job.model.labels_)


def _load_distances(job: Job[HDBSCAN], features: Features) -> DeviceArray:
    """Upload precomputed distances, which must be symmetric and may be infinite."""
    if job.model.store_centers or features.array.shape[0] != features.array.shape[1]:
        raise RefusedInput
    with sklearn.config_context(assume_finite=True):
        distances = job.load_dense(features)
    for rows in row_blocks(len(distances), 32 * len(distances)):
        block, transposed = (each[rows].astype(np.float64) for each in (distances, distances.T))
        if not job.device.xp.allclose(block, transposed, rtol=1e-7, atol=1e-9):  # NaN fails too
            raise RefusedInput
    return distances


def _load_finite_rows(
    job: Job[HDBSCAN], features: Features, host_X: Any
) -> tuple[Matrix, HostArray | None]:
    """Return the finite rows. If any are left out, also return every row's sum, which says why."""
    if features.is_sparse and host_X.format == "lil":
        return job.load(Features(host_X.tocsr(), features.dtype)), None
    with sklearn.config_context(assume_finite=True):
        X = job.load(features)
    with suppress(RefusedInput):
        job.check_finite(X)
        return X, None
    with np.errstate(all="ignore"):
        sums = np.ravel(host_X.sum(axis=1))
    if not np.isfinite(sums).any():
        raise RefusedInput
    X = take_rows(X, job.device.upload(np.flatnonzero(np.isfinite(sums))))
    job.check_finite(X)  # repeated sparse entries can add up to more than float32 holds
    return X, sums


def _set_centers(job: Job[HDBSCAN], metric: Metric, X: DeviceArray, host_X: HostArray) -> None:
    model, device = job.model, job.device
    labels, probabilities = model.labels_, job.put(model.probabilities_)
    if model.store_centers != "medoid":
        # Noise is group 0.
        group_of_row, n_groups = job.put(labels + 1, np.int32), int(labels.max()) + 2
        sums, weights = groups.sum_rows_by_label(device, X, group_of_row, probabilities, n_groups)
        if not weights[1:].all():
            raise RefusedInput
        model.centroids_ = sums[1:] / weights[1:, None]
    if model.store_centers != "centroid":
        order = np.argsort(labels, kind="stable")
        medoids = []
        for members in np.split(order, np.bincount(labels + 1).cumsum())[1:-1]:
            rows = device.upload(members)
            medoids.append(members[_medoid(device, metric, X[rows], probabilities[rows])])
        model.medoids_ = host_X[np.array(medoids, np.intp)]


def _medoid(device: Device, metric: Metric, members: DeviceArray, weights: DeviceArray) -> int:
    """Return the index of the member with the least weighted sum of distances to the others."""
    searches = (
        Search(device, metric, members, members[rows], diagonal=rows.start)
        for rows in row_blocks(len(members), 8 * len(members))
    )
    totals = [device.download(search.pairwise_distances() @ weights) for search in searches]
    return int(np.concatenate(totals).argmin())


@lru_cache(maxsize=256)
def _check_algorithm(
    algorithm: str, metric: str, *, is_sparse: bool, **metric_params: float
) -> None:
    """Fit scikit-learn's own on two points, which raises unless these settings go together."""
    from sklearn.cluster import HDBSCAN

    model = HDBSCAN(2, algorithm=algorithm, metric=metric, metric_params=metric_params, copy=True)
    model.fit(inputs.two_points(is_sparse=is_sparse))


def _warn_like_sklearn(model: HDBSCAN, *, is_disconnected: bool) -> None:
    """Have scikit-learn give its warnings. Call it last, so that a fallback does not warn twice."""
    from sklearn.cluster import HDBSCAN

    dummy = HDBSCAN(2, metric=PRECOMPUTED.name, copy=model.copy)
    if is_disconnected:
        dummy.fit(np.array([[0, np.inf], [np.inf, 0]]))
    elif isinstance(model.copy, str):  # the deprecated default, of which even a failed fit warns
        dummy.store_centers = "both"
        with suppress(ValueError):
            dummy.fit(None)


def _check_distances(call: MethodCall) -> Reason | None:
    is_graph = call.estimator.metric == PRECOMPUTED.name and sparse.issparse(call.data)
    return _SPARSE_DISTANCES if is_graph else None


_PARAMETERS = PARAMETERS_WITH_PRECOMPUTED.plus(
    *("allow_single_cluster", "alpha", "cluster_selection_epsilon", "leaf_size"),
    "min_cluster_size",
    algorithm=ALGORITHMS,
    cluster_selection_method=("eom", "leaf"),
    copy=(NUMBER, "warn"),
    max_cluster_size=NUMBER_OR_NONE,
    min_samples=NUMBER_OR_NONE,
    store_centers=("both", "centroid", "medoid", None),
)
SPECS = (
    EstimatorSpec(
        "HDBSCAN",
        {"fit": fit, "fit_predict": fit_predict},
        RULES_WITH_PRECOMPUTED,
        check_call=_check_distances,
        verifier=Verifier(
            judged=density_verification.HDBSCAN_JUDGED,
            resized=("centroids_", "medoids_"),
            judge_fit=density_verification.judge_hdbscan,
            judge_output=judge_labels,
        ),
        parameters=_PARAMETERS,
    ),
)
