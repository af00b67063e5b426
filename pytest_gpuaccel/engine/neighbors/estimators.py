"""NearestNeighbors and the k-nearest-neighbour predictors. The GPU chooses its own `algorithm`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import sklearn
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import assert_all_finite

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine import voting
from pytest_gpuaccel.engine.job import (
    COMPRESSED,
    Features,
    Job,
    Output,
    UserInput,
    as_numbers,
)
from pytest_gpuaccel.engine.neighbors import _sklearn, fitted_trees, inputs, metrics
from pytest_gpuaccel.engine.neighbors._sklearn import NeighborsModel, NeighborsPredictor
from pytest_gpuaccel.engine.neighbors.search import Neighbors, RadiusNeighbors, Search
from pytest_gpuaccel.engine.neighbors.tree_search import search_for
from pytest_gpuaccel.engine.neighbors.verification import judge_output
from pytest_gpuaccel.engine.neighbors.votes import classes_by_output, knn_vote
from pytest_gpuaccel.engine.parameters import NUMBER_OR_NONE, Parameters
from pytest_gpuaccel.engine.partition import in_parts
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, without_cache
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method

if TYPE_CHECKING:
    from sklearn.neighbors import NearestNeighbors

_Model = TypeVar("_Model", bound=NeighborsModel)
_Result = TypeVar("_Result")

_NOT_POINTS = Reason(
    "unsupported-input",
    "the GPU searches only a matrix of points",
    "fit it on a float32 or float64 matrix",
    "points",
)


def fit(job: Job[NeighborsModel], X: UserInput, y: UserInput = None) -> None:
    """Check the points on the GPU, then let scikit-learn store them in its own way."""
    store_points(job, X, y)


def store_points(job: Job[NeighborsModel], X: UserInput, y: UserInput = None) -> Matrix:
    """As `fit`. Return the points on the device, which must not be written into."""
    loaded = job.load(job.validate(X, reset=True, accept_sparse=COMPRESSED))
    inputs.check_size(loaded)
    if y is not None and hasattr(job.model, "predict") and not sparse.issparse(y):
        assert_all_finite(np.asarray(y))
    with sklearn.config_context(assume_finite=True):
        build = partial(fitted_trees.build_tree, job.device, loaded)  # type: ignore[arg-type]
        _sklearn.store_training_data(job.model, job.on_host(X), y, build)
    is_exact = loaded.dtype in (_sklearn.training_points(job.model).dtype, np.float64)
    if is_exact and not isinstance(loaded, CsrMatrix):
        job.before_scoring.append(partial(_resident_points, dtype=loaded.dtype.type, loaded=loaded))
    return loaded


def kneighbors(
    job: Job[NeighborsModel],
    X: UserInput = None,
    n_neighbors: UserInput = None,
    return_distance: bool = True,
) -> Output | tuple[Output, Output]:
    """Return the distances to each query's nearest points, if asked for, and their indices."""

    def find(job: Job[NeighborsModel], queries: UserInput) -> Output | tuple[Output, Output]:
        (distances, indices), dtype = find_kneighbors(job, queries, n_neighbors)
        if not return_distance:
            return job.output(indices)
        return job.output(distances).astype(dtype, copy=False), job.output(indices)

    return by_queries(job, X, find)


def kneighbors_graph(
    job: Job[NeighborsModel],
    X: UserInput = None,
    n_neighbors: UserInput = None,
    mode: str = "connectivity",
) -> Any:
    """Return a CSR matrix with an entry for each query's nearest points."""
    found = kneighbors(job.to_host, X, n_neighbors)
    distances, indices = cast("tuple[HostArray, HostArray]", found)
    counts = np.full(len(indices), indices.shape[1])
    return _to_graph(job.model, counts, distances.ravel(), indices.ravel(), mode)


def radius_neighbors(
    job: Job[NearestNeighbors],
    X: UserInput = None,
    radius: UserInput = None,
    return_distance: bool = True,
    sort_results: bool = False,
) -> HostArray | tuple[HostArray, HostArray]:
    """Return the distances to the points within the radius, if asked for, and their indices."""
    if sort_results and not return_distance:
        raise RefusedInput
    counts, *flat = _find_radius_neighbors(job, X, radius, sort=sort_results)
    distances, indices = (
        _sklearn.to_object_array(np.split(each, counts.cumsum()[:-1])) for each in flat
    )
    return (distances, indices) if return_distance else indices


def radius_neighbors_graph(
    job: Job[NearestNeighbors],
    X: UserInput = None,
    radius: UserInput = None,
    mode: str = "connectivity",
    sort_results: bool = False,
) -> Any:
    """Return a CSR matrix with an entry for each point within a query's radius."""
    neighbors = _find_radius_neighbors(job, X, radius, sort=sort_results and mode == "distance")
    return _to_graph(job.model, *neighbors, mode)


def by_queries(
    job: Job[_Model], X: UserInput, method: Callable[[Job[_Model], UserInput], _Result]
) -> _Result:
    """Take the queries in parts where memory is short, unless they are the points themselves."""
    is_self_query = X is _sklearn.training_points(job.model)
    return method(job, X) if is_self_query else in_parts(job, X, method)


def _prepare_search(job: Job[NeighborsModel], X: UserInput) -> tuple[Search, DTypeLike]:
    """Return the search, and the dtype in which scikit-learn gives its distances."""
    model = job.model
    job.check_n_jobs()
    queries = None
    if X is not None:
        queries = job.validate(X, reset=False, dtype="numeric", accept_sparse=COMPRESSED)
    inputs.check_size(_sklearn.training_points(model))
    if queries and queries.is_sparse and _sklearn.has_search_tree(model):
        raise RefusedInput
    dtypes = _sklearn.training_points(model).dtype, queries.dtype if queries else np.float32
    dtype = np.float32 if dtypes == (np.float32, np.float32) else np.float64
    metric = metrics.fitted_metric(model)
    device_points = _resident_points(job, dtype)
    points = _sklearn.training_points(model)  # an array or a sparse matrix
    is_self_query = queries is not None and queries.array is points
    diagonal = inputs.self_query_diagonal(metric, points, model.n_jobs) if is_self_query else None
    device_queries = None if queries is None else job.load(queries, dtype)
    search = search_for(job.device, metric, device_points, device_queries, diagonal)
    both_sparse = sparse.issparse(points) and (queries is None or queries.is_sparse)
    # scikit-learn goes by the metric's name, so "l2" takes another path.
    name = model.effective_metric_
    uses_dot_products = name == "cosine" or (name == "euclidean" and both_sparse)
    return search, dtype if uses_dot_products else np.float64


def _resident_points(
    job: Job[NeighborsModel], dtype: type, loaded: DeviceArray | None = None
) -> Matrix:
    def upload() -> Matrix:
        if loaded is not None:
            return loaded.copy()
        points = as_numbers(_sklearn.training_points(job.model))
        return without_cache(job.load(Features(points, points.dtype), dtype))

    given = (sklearn.get_config()["assume_finite"],)
    names = _sklearn.POINTS_ATTRIBUTES
    return without_cache(job.resident(("points", dtype), upload, names, given=given))


def _resident_targets(job: Job[NeighborsPredictor], n_classes: int) -> DeviceArray:
    def upload() -> DeviceArray:
        targets = _sklearn.training_targets(job.model)
        # The kernel indexes by these, and a user can edit a model.
        if targets.dtype.kind in "SU" or (
            n_classes and not 0 <= targets.min() <= targets.max() < n_classes
        ):
            raise RefusedInput
        return job.put(targets.reshape(len(targets), -1))

    return job.resident("targets", upload, _sklearn.TARGETS_ATTRIBUTES, given=(n_classes,))


def find_kneighbors(
    job: Job[NeighborsModel], X: UserInput, n_neighbors: UserInput
) -> tuple[Neighbors, DTypeLike]:
    """Return each query's nearest points, and the dtype of scikit-learn's distances."""
    n_neighbors = job.model.n_neighbors if n_neighbors is None else n_neighbors
    if not (
        isinstance(n_neighbors, Integral)
        and 0 < int(n_neighbors) <= job.model.n_samples_fit_ - (X is None)
    ):
        raise RefusedInput
    search, dtype = _prepare_search(job, X)
    return search.kneighbors(int(n_neighbors)), dtype


def _find_radius_neighbors(
    job: Job[NearestNeighbors], X: UserInput, radius: UserInput, *, sort: bool
) -> RadiusNeighbors:
    radii = np.asarray(job.model.radius if radius is None else radius)
    # Only scikit-learn's search trees take a radius for each query.
    if not (radii >= 0).all() or (radii.ndim and not _sklearn.has_search_tree(job.model)):
        raise RefusedInput

    def find(job: Job[NearestNeighbors], queries: UserInput) -> tuple[HostArray, ...]:
        search, dtype = _prepare_search(job, queries)
        counts, distances, indices = search.radius_neighbors(radii.astype(np.float64), sort=sort)
        return counts, distances.astype(dtype, copy=False), indices

    return RadiusNeighbors(*(find(job, X) if radii.ndim else by_queries(job, X, find)))


def _to_graph(
    model: NeighborsModel, counts: HostArray, distances: HostArray, indices: HostArray, mode: str
) -> Any:
    if mode not in ("connectivity", "distance"):
        raise RefusedInput
    values = distances if mode == "distance" else np.ones(len(indices))
    shape = len(counts), model.n_samples_fit_
    return sklearn_private.csr((values, indices, np.append([0], counts.cumsum())), shape)


def _collect_votes(
    job: Job[NeighborsPredictor], reduce: voting.VoteReduction, X: UserInput, _check_input: bool
) -> Output:
    return by_queries(job, X, partial(_vote, reduce=reduce))


def _vote(job: Job[NeighborsPredictor], X: UserInput, reduce: voting.VoteReduction) -> Output:
    model = job.model
    n_classes = max(map(len, classes_by_output(model))) if is_classifier(model) else 0
    device_targets = _resident_targets(job, n_classes)
    if len(device_targets) != _sklearn.training_points(model).shape[0]:
        raise RefusedInput
    neighbors, distance_dtype = find_kneighbors(job, X, None)
    by_distance = model.weights == "distance"
    votes = knn_vote(job.device, neighbors, device_targets, n_classes, by_distance=by_distance)
    result = reduce(job.device, votes, 1)
    if not n_classes:
        result = result.astype(_mean_dtype(model, distance_dtype), copy=False)
    return job.output(result)


def _mean_dtype(model: NeighborsPredictor, distance_dtype: DTypeLike) -> DTypeLike:
    target_dtype = _sklearn.training_targets(model).dtype
    if model.weights != "distance":
        return target_dtype if target_dtype.kind == "f" else np.float64
    if _sklearn.WEIGHTED_NEIGHBORS_KEEP_FLOAT32 and target_dtype.kind in "biuf":
        return np.result_type(target_dtype, distance_dtype)
    return np.float64


def _shape_like_targets(model: NeighborsPredictor, means: Output) -> Output:
    return means if _sklearn.training_targets(model).ndim > 1 else means[:, 0]


def check_points(call: MethodCall) -> Reason | None:
    """Return the reason for points, or a fitted metric, that the GPU cannot search."""
    if is_fit_method(call.method):  # which also takes a search tree, or another model
        is_index = hasattr(call.data, "query_radius") or hasattr(call.data, "get_params")
        return _NOT_POINTS if is_index else None
    points = _sklearn.training_points(call.estimator)
    is_matrix = isinstance(points, np.ndarray) or sparse.issparse(points)
    # "e" and "g" are float16 and long double.
    if points is not None and not (is_matrix and points.dtype.char not in "eg"):
        return _NOT_POINTS
    return _FITTED_METRIC.check(call.estimator)


# A search goes by the metric of the last fit, whatever has been set since.
_FITTED_METRIC = replace(metrics.SUPPORTED_METRIC, attribute="effective_metric_")
PARAMETERS = metrics.PARAMETERS.plus(
    "leaf_size", algorithm=metrics.ALGORITHMS, n_neighbors=NUMBER_OR_NONE, p=NUMBER_OR_NONE
)
_PREDICTOR_PARAMETERS = PARAMETERS.plus(weights=("distance", "uniform", None))
RULES = metrics.SUPPORTED_METRIC, metrics.ONLY_MINKOWSKI_P
_NAMED_WEIGHTS = FallbackRule(
    "weights", callable, "a callable", "use weights='uniform' or 'distance'"
)
COMMON_METHODS: dict[str, Callable[..., object]] = {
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
_CLASSIFIER = voting.Classification(_collect_votes)
_REGRESSOR = voting.Regression(_collect_votes, _shape_like_targets)


def _spec(
    name: str,
    parameters: Parameters,
    rules: tuple[FallbackRule, ...],
    **methods: Callable[..., object],
) -> EstimatorSpec:
    return EstimatorSpec(
        name,
        COMMON_METHODS | methods,
        rules,
        _DELEGATES,
        check_points,
        _VERIFIER,
        parameters=parameters,
    )


SPECS = (
    _spec(
        "KNeighborsClassifier",
        _PREDICTOR_PARAMETERS,
        (*RULES, _NAMED_WEIGHTS),
        predict=_CLASSIFIER.predict,
        predict_proba=_CLASSIFIER.predict_proba,
        score=_CLASSIFIER.score,
    ),
    _spec(
        "KNeighborsRegressor",
        _PREDICTOR_PARAMETERS,
        (*RULES, _NAMED_WEIGHTS),
        predict=_REGRESSOR.predict,
        score=_REGRESSOR.score,
    ),
    _spec(
        "NearestNeighbors",
        PARAMETERS.plus(radius=NUMBER_OR_NONE),
        RULES,
        radius_neighbors=radius_neighbors,
        radius_neighbors_graph=radius_neighbors_graph,
    ),
)
