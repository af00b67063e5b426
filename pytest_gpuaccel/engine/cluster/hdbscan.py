"""HDBSCAN. The GPU finds the spanning tree, and scikit-learn's own code cuts it into clusters."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import sklearn
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.cluster import _sklearn, density_verification
from pytest_gpuaccel.engine.cluster.spanning import Reachability, spanning_tree
from pytest_gpuaccel.engine.job import FLOATS, Features, Job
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
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

_SPARSE_DISTANCES = Reason(
    "unsupported-input",
    "a sparse matrix of distances is not supported on the GPU",
    "pass the points, or a dense matrix with np.inf for the missing distances",
    "sparse",
)


def fit(job: Job, X: Any, y: Any = None) -> None:
    model = job.model
    job.check_n_jobs()
    metric = named_metric(model.metric, model.metric_params)
    features = job.validate(X, reset=True, dtype=FLOATS, accept_sparse=["csr", "lil"])
    given: Any = None
    if metric == PRECOMPUTED:
        X, row_sums = _load_distances(job, features), None
    else:
        given = job.device.download(X) if is_cupy_array(X) else features.array
        given = given.astype(np.float64, copy=False)
        X, row_sums = _load_finite_rows(job, features, given)
    inputs.check_size(X)
    min_samples = _sklearn.prepare_hdbscan(model, given)
    if len(X) < max(min_samples, 2):
        raise RefusedInput
    parameters = model.metric_params or {}
    _check_algorithm(model.algorithm, model.metric, is_sparse=features.is_sparse, **parameters)

    # scikit-learn's brute force also scales the core distances, and chains the tree's points.
    is_brute = model.algorithm == "brute" or features.is_sparse
    is_brute |= metric.name in ("cosine", PRECOMPUTED.name)
    reach = Reachability(min_samples, float(model.alpha), float(model.alpha) if is_brute else 1.0)
    tree = spanning_tree(job.device, metric, X, reach)
    sources = tree.order[:-1] if is_brute else tree.sources
    _sklearn.set_hdbscan_clusters(model, sources, tree.order[1:], tree.lengths, row_sums)

    if model.store_centers and (features.is_sparse or row_sums is not None):
        # scikit-learn raises for these, unless there is no cluster.
        _sklearn.set_stock_hdbscan_centers(model, np.empty((0, X.shape[1])))
    elif model.store_centers:
        _set_centers(job, metric, X, given)
    _warn_as_stock(model, is_broken=is_brute and bool(np.isinf(tree.lengths).any()))


def fit_predict(job: Job, X: Any, y: Any = None) -> Any:
    fit(job, X)
    return output_labels(job, job.model.labels_)


def _load_distances(job: Job, features: Features) -> DeviceArray:
    """They may be infinite."""
    if job.model.store_centers or features.array.shape[0] != features.array.shape[1]:
        raise RefusedInput
    with sklearn.config_context(assume_finite=True):
        distances = job.load(features)
    for rows in row_blocks(len(distances), 32 * len(distances)):
        across, down = (each[rows].astype(np.float64) for each in (distances, distances.T))
        if not job.device.xp.allclose(across, down, rtol=1e-7, atol=1e-9):  # nor is NaN close
            raise RefusedInput
    return distances


def _load_finite_rows(job: Job, features: Features, given: Any) -> tuple[Matrix, HostArray | None]:
    """Where some are left out, also every row's sum, which tells why."""
    if features.is_sparse and given.format == "lil":
        return job.load(Features(given.tocsr(), features.dtype)), None
    with suppress(RefusedInput):
        return job.load(features), None
    with np.errstate(all="ignore"):
        sums = np.ravel(given.sum(axis=1))
    if not np.isfinite(sums).any():
        raise RefusedInput
    return job.load(Features(given[np.isfinite(sums)], features.dtype)), sums


def _set_centers(job: Job, metric: Metric, X: DeviceArray, given: HostArray) -> None:
    model, device = job.model, job.device
    labels, strengths = model.labels_, job.put(model.probabilities_)
    if model.store_centers != "medoid":
        with_noise = job.put(labels + 1, np.int32)
        count = int(labels.max()) + 2
        sums, weights = groups.sum_rows_by_label(device, X, with_noise, strengths, count)
        if not weights[1:].all():
            raise RefusedInput
        model.centroids_ = sums[1:] / weights[1:, None]
    if model.store_centers != "centroid":
        order = np.argsort(labels, kind="stable")
        medoids = []
        for members in np.split(order, np.bincount(labels + 1).cumsum())[1:-1]:
            chosen = device.upload(members)
            medoids.append(members[_medoid(device, metric, X[chosen], strengths[chosen])])
        model.medoids_ = given[np.array(medoids, np.intp)]


def _medoid(device: Device, metric: Metric, members: DeviceArray, strengths: DeviceArray) -> int:
    searches = (
        Search(device, metric, members, members[rows], diagonal=rows.start)
        for rows in row_blocks(len(members), 8 * len(members))
    )
    totals = [device.download(search.distances() @ strengths) for search in searches]
    return int(np.concatenate(totals).argmin())


@lru_cache(maxsize=256)
def _check_algorithm(algorithm: str, metric: str, *, is_sparse: bool, **metric_params: Any) -> None:
    """By a stock fit on two points, which raises unless these go together."""
    from sklearn.cluster import HDBSCAN

    twin = HDBSCAN(2, algorithm=algorithm, metric=metric, metric_params=metric_params, copy=True)
    twin.fit(inputs.two_points(is_sparse=is_sparse))


def _warn_as_stock(model: Any, *, is_broken: bool) -> None:
    """This comes last, so that a fallback does not warn twice."""
    from sklearn.cluster import HDBSCAN

    twin = HDBSCAN(2, metric=PRECOMPUTED.name, copy=model.copy)
    if is_broken:
        twin.fit(np.array([[0, np.inf], [np.inf, 0]]))
    elif isinstance(model.copy, str):  # the deprecated default, of which even a failed fit warns
        twin.store_centers = "both"
        with suppress(ValueError):
            twin.fit(None)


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
            judge_fit=density_verification.hdbscan,
            judge_output=density_verification.own_labels,
        ),
        parameters=_PARAMETERS,
    ),
)
