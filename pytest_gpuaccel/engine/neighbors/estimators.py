"""Nearest neighbours. Whatever `algorithm` says, a search is exact, and the same one."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import assert_all_finite

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray, is_cupy_array
from pytest_gpuaccel.device.interface import MAX_COLUMNS, MAX_ROWS
from pytest_gpuaccel.engine import voting
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, as_numbers
from pytest_gpuaccel.engine.neighbors import _sklearn, inputs, metrics
from pytest_gpuaccel.engine.neighbors.polls import poll
from pytest_gpuaccel.engine.neighbors.search import Neighbors, Search
from pytest_gpuaccel.engine.neighbors.verification import judge_output
from pytest_gpuaccel.engine.parameters import NUMBER_OR_NONE, Parameters
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

_NOT_POINTS = Reason(
    "unsupported-input",
    "the GPU searches only a matrix of points",
    "fit it on a float32 or float64 matrix",
    "points",
)


def fit(job: Job, X: Any, y: Any = None) -> None:
    """Load the points and check them on the GPU. scikit-learn then keeps them in its own way."""
    job.load(job.validate(X, reset=True, accept_sparse=COMPRESSED))
    if y is not None and hasattr(job.model, "predict") and not sparse.issparse(y):
        assert_all_finite(np.asarray(y))
    with sklearn.config_context(assume_finite=True):
        _sklearn.keep_points(job.model, job.device.download(X) if is_cupy_array(X) else X, y)


def kneighbors(
    job: Job, X: Any = None, n_neighbors: Any = None, return_distance: bool = True
) -> Any:
    found, dtype = _nearest(job, X, n_neighbors)
    if not return_distance:
        return job.output(found.indices)
    return job.output(found.distances).astype(dtype, copy=False), job.output(found.indices)


def kneighbors_graph(
    job: Job, X: Any = None, n_neighbors: Any = None, mode: str = "connectivity"
) -> Any:
    distances, indices = kneighbors(job.to_host, X, n_neighbors)
    sizes = np.full(len(indices), indices.shape[1])
    return _graph(job.model, sizes, distances.ravel(), indices.ravel(), mode)


def radius_neighbors(
    job: Job,
    X: Any = None,
    radius: Any = None,
    return_distance: bool = True,
    sort_results: bool = False,
) -> Any:
    if sort_results and not return_distance:
        raise RefusedInput
    sizes, *flat = _within(job, X, radius, sort=sort_results)
    distances, indices = (
        _sklearn.object_array(np.split(each, sizes.cumsum()[:-1])) for each in flat
    )
    return (distances, indices) if return_distance else indices


def radius_neighbors_graph(
    job: Job,
    X: Any = None,
    radius: Any = None,
    mode: str = "connectivity",
    sort_results: bool = False,
) -> Any:
    return _graph(
        job.model, *_within(job, X, radius, sort=sort_results and mode == "distance"), mode
    )


def _search(job: Job, X: Any) -> tuple[Search, Any]:
    """The search, and the dtype in which scikit-learn gives its distances."""
    model = job.model
    job.check_n_jobs()
    points = as_numbers(_sklearn.kept_points(model))
    queries = (
        None
        if X is None
        else job.validate(X, reset=False, dtype="numeric", accept_sparse=COMPRESSED)
    )
    if points.shape[0] > MAX_ROWS or points.shape[1] > MAX_COLUMNS:
        raise RefusedInput
    if queries and queries.is_sparse and _sklearn.has_search_tree(model):
        raise RefusedInput
    narrow = all(each.dtype == np.float32 for each in (points, queries) if each is not None)
    dtype = np.float32 if narrow else np.float64
    metric = metrics.fitted_metric(model)
    on_device = job.load(Features(points, points.dtype), dtype)
    is_own = queries is not None and queries.array is points
    diagonal = inputs.diagonal_among_own_points(metric, points, model.n_jobs) if is_own else None
    search = Search(job.device, metric, on_device, queries and job.load(queries, dtype), diagonal)
    both_sparse = sparse.issparse(points) and (queries is None or queries.is_sparse)
    # scikit-learn goes by the metric's name, so "l2" takes another path.
    name = model.effective_metric_
    by_products = name == "cosine" or (name == "euclidean" and both_sparse)
    return search, dtype if by_products else np.float64


def _nearest(job: Job, X: Any, wanted: Any) -> tuple[Neighbors, Any]:
    wanted = job.model.n_neighbors if wanted is None else wanted
    if not (
        isinstance(wanted, Integral) and 0 < int(wanted) <= job.model.n_samples_fit_ - (X is None)
    ):
        raise RefusedInput
    search, dtype = _search(job, X)
    return search.nearest(int(wanted)), dtype


def _within(job: Job, X: Any, radius: Any, *, sort: bool) -> tuple[HostArray, HostArray, HostArray]:
    radii = np.asarray(job.model.radius if radius is None else radius)
    # Only scikit-learn's search trees take a radius for each query.
    if not (radii >= 0).all() or (radii.ndim and not _sklearn.has_search_tree(job.model)):
        raise RefusedInput
    search, dtype = _search(job, X)
    sizes, distances, indices = search.within(radii.astype(np.float64), sort=sort)
    return sizes, distances.astype(dtype, copy=False), indices


def _graph(
    model: Any, sizes: HostArray, distances: HostArray, indices: HostArray, mode: str
) -> Any:
    if mode not in ("connectivity", "distance"):
        raise RefusedInput
    edges = distances if mode == "distance" else np.ones(len(indices))
    shape = len(sizes), model.n_samples_fit_
    return sklearn_private.csr((edges, indices, np.append(0, sizes.cumsum())), shape)


def _ballot(job: Job, tally: voting.VoteReduction, X: Any, _check_input: bool) -> Any:
    model = job.model
    targets = _sklearn.kept_targets(model)
    classes = 0
    if is_classifier(model):
        classes = max(map(len, model.classes_ if model.outputs_2d_ else [model.classes_]))
    # The kernel indexes by these, and a user can edit a model.
    if len(targets) != _sklearn.kept_points(model).shape[0] or (
        classes and not 0 <= targets.min() <= targets.max() < classes
    ):
        raise RefusedInput
    if targets.dtype.kind in "SU":
        raise RefusedInput
    found, of_distances = _nearest(job, X, None)
    on_device = job.put(targets.reshape(len(targets), -1))
    votes = poll(job.device, found, on_device, classes, by_distance=model.weights == "distance")
    result = tally(job.device, votes, 1)
    return job.output(
        result if classes else result.astype(_mean_dtype(model, of_distances), copy=False)
    )


def _mean_dtype(model: Any, of_distances: Any) -> Any:
    of_targets = _sklearn.kept_targets(model).dtype
    if model.weights != "distance":
        return of_targets if of_targets.kind == "f" else np.float64
    if _sklearn.WEIGHTED_NEIGHBORS_KEEP_FLOAT32 and of_targets.kind in "biuf":
        return np.result_type(of_targets, of_distances)
    return np.float64


def _like_targets(model: Any, means: Any) -> Any:
    return means if _sklearn.kept_targets(model).ndim > 1 else means[:, 0]


def _check_points(call: MethodCall) -> Reason | None:
    if call.method == "fit":  # which also takes a search tree, or another model
        is_index = hasattr(call.data, "query_radius") or hasattr(call.data, "get_params")
        return _NOT_POINTS if is_index else None
    points = _sklearn.kept_points(call.estimator)
    is_matrix = isinstance(points, np.ndarray) or sparse.issparse(points)
    if points is not None and not (is_matrix and points.dtype.char not in "eg"):
        return _NOT_POINTS
    return _FITTED_METRIC.check(call.estimator)


# A search goes by the metric of the last fit, whatever has been set since.
_FITTED_METRIC = replace(metrics.KNOWN_METRIC, attribute="effective_metric_")
_PARAMETERS = metrics.PARAMETERS.plus(
    "leaf_size", algorithm=metrics.ALGORITHMS, n_neighbors=NUMBER_OR_NONE, p=NUMBER_OR_NONE
)
_WEIGHTED = _PARAMETERS.plus(weights=("distance", "uniform", None))
_RULES = metrics.KNOWN_METRIC, metrics.ONLY_POWER
_NAMED_WEIGHTS = FallbackRule(
    "weights", callable, "a callable", "use weights='uniform' or 'distance'"
)
_SEARCHES: dict[str, Any] = {
    "fit": fit,
    "kneighbors": kneighbors,
    "kneighbors_graph": kneighbors_graph,
}
_DELEGATES = {
    "kneighbors_graph": ("kneighbors",),
    "radius_neighbors_graph": ("radius_neighbors",),
    "predict_proba": ("kneighbors",),
    **dict.fromkeys(("predict", "score"), ("kneighbors", "predict_proba")),
}
_VERIFIER = Verifier(judge_output=judge_output)
_LABELS, _MEANS = voting.Classification(_ballot), voting.Regression(_ballot, _like_targets)


def _support(
    name: str, parameters: Parameters, rules: tuple[FallbackRule, ...], **methods: Any
) -> EstimatorSpec:
    return EstimatorSpec(
        name,
        _SEARCHES | methods,
        rules,
        _DELEGATES,
        _check_points,
        _VERIFIER,
        parameters=parameters,
    )


SPECS = (
    _support(
        "KNeighborsClassifier",
        _WEIGHTED,
        (*_RULES, _NAMED_WEIGHTS),
        predict=_LABELS.predict,
        predict_proba=_LABELS.predict_proba,
        score=_LABELS.score,
    ),
    _support(
        "KNeighborsRegressor",
        _WEIGHTED,
        (*_RULES, _NAMED_WEIGHTS),
        predict=_MEANS.predict,
        score=_MEANS.score,
    ),
    _support(
        "NearestNeighbors",
        _PARAMETERS.plus(radius=NUMBER_OR_NONE),
        _RULES,
        radius_neighbors=radius_neighbors,
        radius_neighbors_graph=radius_neighbors_graph,
    ),
)
