"""KernelDensity. The GPU adds up all the points' terms, so it is exact for any tolerance."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from sklearn.neighbors import BallTree, KDTree

from pytest_gpuaccel.compat.sklearn_private import check_sample_weight
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.neighbors import _sklearn, fitted_trees, inputs, metrics
from pytest_gpuaccel.engine.neighbors.density_verification import VERIFIER
from pytest_gpuaccel.engine.neighbors.kd_tree import TREE_METRICS
from pytest_gpuaccel.engine.neighbors.kernel_sums import SHAPES, KernelSums
from pytest_gpuaccel.engine.parameters import DICT, NUMBER, Parameters
from pytest_gpuaccel.engine.primitives import mersenne_twister
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule, unsupported_setting
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.neighbors import KernelDensity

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
    tree, bandwidth = model.tree_, float(model.bandwidth_)
    n_columns = features.array.shape[1]
    if tree.data.shape[1] != n_columns:
        raise RefusedInput(EDITED_MODEL)
    if not (_BANDWIDTHS[0] < bandwidth < _BANDWIDTHS[1] and tree.sum_weight > 0):
        raise RefusedInput
    name, power = _sklearn.tree_metric(tree)
    weights = None if tree.sample_weight is None else job.put_fitted("weights", tree.sample_weight)
    metric = metrics.named_metric(name, {"p": power})
    sums = KernelSums(job.device, metric, model.kernel, bandwidth, _points(job), weights)
    constant = _log_norm(model.kernel, bandwidth, n_columns) - math.log(tree.sum_weight)
    return job.map_dense_rows(features, lambda rows: sums.logarithms(rows) + constant)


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
    generator, points, count = job.generator_from(random_state), _points(job), int(n_samples)
    shares = mersenne_twister.uniform(device, generator, count)
    if model.tree_.sample_weight is None:
        chosen = (shares * len(points)).astype(np.int64)
    else:
        totals: HostArray = np.cumsum(model.tree_.sample_weight)
        chosen = device.xp.searchsorted(
            job.put_fitted("totals", totals), shares * float(totals[-1])
        )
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


def _points(job: Job[KernelDensity]) -> DeviceArray:
    return job.put_fitted("points", job.model.tree_.data)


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
