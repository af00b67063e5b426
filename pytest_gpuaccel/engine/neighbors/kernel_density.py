"""KernelDensity. The GPU adds up all the points' terms, so it is exact for any tolerance."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from sklearn.neighbors import BallTree, KDTree

from pytest_gpuaccel.compat.sklearn_private import check_sample_weight
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.neighbors import _sklearn, fitted_trees, inputs, metrics
from pytest_gpuaccel.engine.neighbors.density_verification import VERIFIER
from pytest_gpuaccel.engine.neighbors.kd_tree import TREE_METRICS
from pytest_gpuaccel.engine.neighbors.kernel_sums import SHAPES, KernelSums, Points
from pytest_gpuaccel.engine.parameters import DICT, NUMBER, Parameters
from pytest_gpuaccel.engine.primitives import mersenne_twister
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule, unsupported_setting
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.neighbors import KernelDensity

_State = TypeVar("_State")

_NORMALS_TO_BALL = Kernel.for_module(__file__, "normals_to_ball")

_METRICS = (*TREE_METRICS, "cityblock", "infinity", "l1", "l2")
_METRIC_HINT = "use metric='euclidean', 'manhattan', 'chebyshev', 'minkowski' or 'haversine'"
# Outside these, the Gaussian kernel's factor leaves the range of float64.
_BANDWIDTHS = 1e-150, 1e150


def fit(
    job: Job[KernelDensity], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> None:
    """Build the search tree that holds the points, and with which scikit-learn itself can score."""
    model, features = job.model, job.validate(X, reset=True)
    if isinstance(model.bandwidth, str) and not hasattr(X, "shape"):
        raise RefusedInput
    loaded = job.load_dense(features, np.float64)
    inputs.check_size(loaded)
    weights = (
        None
        if sample_weight is None
        else check_sample_weight(sample_weight, len(loaded), np.float64)
    )
    if weights is not None and weights.min() < 0:
        raise RefusedInput
    with job.features_kept():  # for its choice of a tree, and its checks of the metric
        model.fit(np.zeros((1, loaded.shape[1])))
    model.bandwidth_ = _bandwidth(model.bandwidth, *loaded.shape)
    points = features.array
    if not (
        isinstance(points, np.ndarray) and points.dtype == np.float64 and points.flags.c_contiguous
    ):
        points = job.device.download(loaded)
    model.tree_ = fitted_trees.build_tree(
        *(job.device, loaded, type(model.tree_), points, model.leaf_size, model.metric, weights),
        **model.metric_params or {},
    )


def score_samples(job: Job[KernelDensity], X: UserInput) -> Output:
    """Return the logarithm of the density at each row."""
    model, features = job.model, job.validate(X, reset=False)
    (n_points, n_columns), total = model.tree_.data.shape, model.tree_.sum_weight
    bandwidth = float(model.bandwidth_)
    if features.array.shape[1] != n_columns:
        raise RefusedInput(EDITED_MODEL)
    if not (_BANDWIDTHS[0] < bandwidth < _BANDWIDTHS[1] and total > 0):
        raise RefusedInput
    name, power = _sklearn.tree_metric(model.tree_)
    sums = KernelSums(job.device, metrics.named_metric(name, {"p": power}), model.kernel, bandwidth)
    constant = _log_norm(model.kernel, bandwidth, n_columns) - math.log(total)

    @cache
    def prepared(narrows: bool) -> Points:
        def build() -> Points:
            points, *weights = map(job.put, _tree_arrays(model))
            return sums.prepare(points, weights[0] if weights else None, narrows)

        return _resident(job, ("prepared", narrows), build, name, model.kernel)

    return job.map_dense_rows(
        features, lambda X: sums.logarithms(X, prepared(sums.suits_float32(X, n_points)), constant)
    )


def score(job: Job[KernelDensity], X: UserInput, y: UserInput = None) -> np.float64:
    """Return the log-likelihood of all the rows."""
    return np.sum(cast("HostArray", score_samples(job.to_host, X)))


def sample(job: Job[KernelDensity], n_samples: UserInput = 1, random_state: Any = None) -> Output:
    """Draw points by their weights, and move each by a draw from the kernel."""
    model, device = job.model, job.device
    if not isinstance(n_samples, int | np.integer) or isinstance(n_samples, bool) or n_samples < 1:
        raise RefusedInput
    if model.kernel not in ("gaussian", "tophat") or not model.bandwidth_ >= 0:
        raise RefusedInput
    generator, count = job.generator_from(random_state), int(n_samples)

    def upload() -> tuple[DeviceArray, ...]:
        points, *weights = _tree_arrays(model)
        return job.put(points), *(job.put(np.cumsum(each)) for each in weights)

    points, *totals = _resident(job, "for samples", upload)
    shares = mersenne_twister.uniform(device, generator, count)
    if totals:
        chosen = device.xp.searchsorted(totals[0], shares * totals[0][-1])
    else:
        chosen = (shares * len(points)).astype(np.int64)
    n_columns = points.shape[1]
    moves = mersenne_twister.standard_normal(device, generator, count * n_columns)
    if model.kernel == "tophat":
        arguments = moves, count, n_columns, math.lgamma(n_columns / 2 + 1)
        device.launch(_NORMALS_TO_BALL, None, count, *arguments)
    moves *= float(model.bandwidth_)
    return job.output(device.xp.take(points, chosen, axis=0) + moves.reshape(count, n_columns))


def _bandwidth(given: float | str, n_rows: int, n_columns: int) -> float:
    if not isinstance(given, str):
        return given
    size = n_rows if given == "scott" else n_rows * (n_columns + 2) / 4
    return float(size ** (-1 / (n_columns + 4)))


def _tree_arrays(model: KernelDensity) -> list[HostArray]:
    """Return the points, and their weights if they have any."""
    arrays = model.tree_.data, model.tree_.sample_weight
    return [np.asarray(each) for each in arrays if each is not None]


def _resident(
    job: Job[KernelDensity], slot: Hashable, build: Callable[[], _State], *given: object
) -> _State:
    return job.resident(slot, build, ("tree_",), given=given, read=partial(_tree_arrays, job.model))


@lru_cache
def _log_norm(shape: str, bandwidth: float, n_columns: int) -> float:
    """Return scikit-learn's own constant, which is the density of one point at itself."""
    point = np.zeros((1, n_columns))
    return float(KDTree(point).kernel_density(point, bandwidth, shape, return_log=True)[0])


def _check_tree(call: MethodCall) -> Reason | None:
    """Scores go by the metric of the last fit, whatever has been set since."""
    tree = getattr(call.estimator, "tree_", None)
    if call.method == "fit" or tree is None:
        return None
    if type(tree) not in (BallTree, KDTree):
        return EDITED_MODEL
    name, _ = _sklearn.tree_metric(tree)
    return None if name in TREE_METRICS else unsupported_setting("metric", name, _METRIC_HINT)


SPECS = (
    EstimatorSpec(
        "KernelDensity",
        {"fit": fit, "score_samples": score_samples, "score": score, "sample": sample},
        (
            FallbackRule(
                "metric",
                lambda metric: not (isinstance(metric, str) and metric in _METRICS),
                "other than Euclidean, Manhattan, Chebyshev, Minkowski or haversine",
                _METRIC_HINT,
            ),
            metrics.ONLY_MINKOWSKI_P,
        ),
        check_call=_check_tree,
        verifier=VERIFIER,
        parameters=Parameters(
            *("atol", "breadth_first", "leaf_size", "rtol"),
            algorithm=("auto", "ball_tree", "kd_tree"),
            bandwidth=(NUMBER, "scott", "silverman"),
            kernel=SHAPES,
            metric=_METRICS,
            metric_params=(DICT, None),
        ),
    ),
)
