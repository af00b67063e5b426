"""LocalOutlierFactor (Breunig and others, 2000). With means over the k nearest points y of x:

reach(x)    mean of max(distance(x, y), distance from y to its own k-th nearest)
density(x)  1 / reach(x)
score(x)    -mean of density(y) / density(x)
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.neighbors import _sklearn, estimators, metrics
from pytest_gpuaccel.engine.neighbors.outlier_verification import VERIFIER
from pytest_gpuaccel.engine.neighbors.search import Neighbors
from pytest_gpuaccel.engine.neighbors.tree_search import search_for
from pytest_gpuaccel.engine.parameters import NUMBER
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.neighbors import LocalOutlierFactor

# Makes a method's results from the scores and `offset_`.
_Finish: TypeAlias = Callable[[DeviceArray, float], DeviceArray]


def fit(job: Job[LocalOutlierFactor], X: UserInput, y: UserInput = None) -> None:
    """Store the points, and score each among the others."""
    _fit(job, X)


def fit_predict(job: Job[LocalOutlierFactor], X: UserInput, y: UserInput = None) -> Output:
    """Fit, and return -1 for each point that is an outlier and 1 for the others."""
    return job.output(_labels(_fit(job, X), job.model.offset_))


def predict(job: Job[LocalOutlierFactor], X: UserInput = None) -> Output:
    """Return the labels of new rows, or with none those of the fitted points."""
    if X is not None:
        return _outputs(job, X, _labels)
    scores = job.put(job.model.negative_outlier_factor_, None)
    return job.output(_labels(scores, job.model.offset_))


def _fit(job: Job[LocalOutlierFactor], X: UserInput) -> DeviceArray:
    """Return the points' scores, which are still on the device."""
    model, device = job.model, job.device
    points = estimators.store_points(job, X)
    job.check_n_jobs()
    if len(points) < 2:
        raise RefusedInput
    dtype = np.float32 if _sklearn.training_points(model).dtype == np.float32 else np.float64
    found: list[DeviceArray] = []

    def measure(n_neighbors: int) -> _sklearn.OutlierFit:
        search = search_for(device, metrics.fitted_metric(model), points)
        neighbors = search.kneighbors(int(n_neighbors))
        densities = _densities(device, neighbors, neighbors.distances[:, -1].copy())
        results = neighbors.distances, densities, _scores(neighbors, densities, densities)
        found.extend(each.astype(dtype, copy=False) for each in results)
        return _sklearn.OutlierFit(*map(device.download, found))

    _sklearn.fit_outliers_with(measure, model)
    if model.contamination != "auto":
        model.offset_ = np.percentile(model.negative_outlier_factor_, 100.0 * model.contamination)
    return found[-1]


def _densities(device: Device, neighbors: Neighbors, kth_distances: DeviceArray) -> DeviceArray:
    reach = device.xp.maximum(kth_distances[neighbors.indices.T], neighbors.distances.T)
    return 1 / (reach.sum(axis=0) / len(reach) + _sklearn.LEAST_REACH)


def _scores(neighbors: Neighbors, of_queries: DeviceArray, of_points: DeviceArray) -> DeviceArray:
    """Divide first, so that a query as dense as all its neighbours scores exactly -1."""
    ratios = of_points[neighbors.indices.T]
    ratios /= of_queries
    return ratios.sum(axis=0) / -len(ratios)


def _decisions(scores: DeviceArray, offset: float) -> DeviceArray:
    return scores.astype(np.result_type(scores.dtype, offset), copy=False) - float(offset)


def _labels(scores: DeviceArray, offset: float) -> DeviceArray:
    return 1 - 2 * (_decisions(scores, offset) < 0).astype(np.int64)


def _outputs(job: Job[LocalOutlierFactor], X: UserInput, finish: _Finish) -> Output:
    # scikit-learn drops a frame's names before it looks for them, and warns that they are missing.
    features = job.validate_unnamed(X, dtype="numeric", accept_sparse="csr")
    kth_distances, densities = _resident_densities(job)
    is_narrow = features.dtype == densities.dtype == np.float32

    def compute(job: Job[LocalOutlierFactor], queries: UserInput) -> Output:
        neighbors, _ = estimators.find_kneighbors(job, queries, job.model.n_neighbors_)
        if features.dtype == np.float32:  # scikit-learn rounds them, even for a fit to float64
            neighbors = neighbors._replace(distances=neighbors.distances.astype(np.float32))
        own = _densities(job.device, neighbors, kth_distances)
        scores = _scores(neighbors, own, densities.astype(np.float64, copy=False))
        scores = scores.astype(np.float32) if is_narrow else scores
        return job.output(finish(scores, job.model.offset_))

    return estimators.by_queries(replace(job, from_frame=None), features.array, compute)


def _resident_densities(job: Job[LocalOutlierFactor]) -> tuple[DeviceArray, DeviceArray]:
    """Return each point's distance to its k-th nearest, and its density."""
    n_points, n_neighbors = _sklearn.training_points(job.model).shape[0], job.model.n_neighbors_

    def upload() -> tuple[DeviceArray, DeviceArray]:
        distances, densities, _ = _sklearn.outlier_fit(job.model)
        # An index out of bounds wraps round on the device, where NumPy would raise.
        if not (len(distances) == len(densities) == n_points and n_neighbors <= distances.shape[1]):
            raise RefusedInput(EDITED_MODEL)
        return job.put(distances[:, n_neighbors - 1]), job.put(densities, None)

    names = _sklearn.DENSITY_ATTRIBUTES
    return job.resident("densities", upload, names, given=(n_points, n_neighbors))


SPECS = (
    EstimatorSpec(
        "LocalOutlierFactor",
        {
            **estimators.COMMON_METHODS,
            "fit": fit,
            "fit_predict": fit_predict,
            "predict": predict,
            "decision_function": partial(_outputs, finish=_decisions),
            "score_samples": partial(_outputs, finish=lambda scores, _: scores),
        },
        estimators.RULES,
        {
            **dict.fromkeys(
                ("fit", "fit_predict", "kneighbors_graph", "score_samples"), ("kneighbors",)
            ),
            **dict.fromkeys(("decision_function", "predict"), ("kneighbors", "score_samples")),
        },
        estimators.check_points,
        VERIFIER,
        parameters=estimators.PARAMETERS.plus("novelty", contamination=(NUMBER, "auto")),
    ),
)
