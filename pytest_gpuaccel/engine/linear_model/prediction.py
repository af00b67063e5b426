"""What every fitted linear model does with new rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import accuracy_score

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import COMPRESSED, Job
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.metrics import r2
from pytest_gpuaccel.engine.primitives.argmax import argmax_scores
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.spec import FallbackRule

DENSE_COEFFICIENTS = FallbackRule("coef_", sparse.issparse, "sparse", "call densify() on the model")


def map_rows(job: Job, X: Any, compute: Callable[[Job, Matrix], DeviceArray]) -> Any:
    """In the precision that NumPy would give `X @ coef_`."""
    features = job.validate(X, reset=False, dtype="numeric", accept_sparse=COMPRESSED)
    dtype = np.result_type(features.array.dtype, job.model.coef_.dtype)
    return job.map_rows(features, lambda X: compute(job, X), dtype)


def linear_scores(job: Job, X: Matrix) -> DeviceArray:
    model = job.model
    dtype = (np.zeros(1, X.dtype) + model.intercept_).dtype
    scores = (X @ job.put(model.coef_.T, X.dtype)).astype(dtype, copy=False)
    return scores + job.put(model.intercept_, dtype)


def probabilities(job: Job, X: Matrix, *, against_rest: bool = False) -> DeviceArray:
    xp = job.device.xp
    scores = linear_scores(job, X)
    if scores.size == len(scores):
        positive = xp.exp(-xp.logaddexp(0, -scores.reshape(-1)))
        return xp.stack([1 - positive, positive], axis=1)
    # Classes down the first axis, where CuPy's reductions read adjacent values.
    scores = xp.ascontiguousarray(scores.T)
    if against_rest:
        scores = xp.exp(-xp.logaddexp(0, -scores))
    else:
        scores -= scores.max(axis=0)
        xp.exp(scores, out=scores)
    scores /= scores.sum(axis=0)
    return xp.ascontiguousarray(scores.T)


def _predict_values(job: Job, X: Any) -> Any:
    return map_rows(job, X, linear_scores)


def _score_values(job: Job, X: Any, y: Any, sample_weight: Any = None) -> float:
    return r2(job, _predict_values(job.on_device, X), y, sample_weight)


def decision_function(job: Job, X: Any) -> Any:
    scores = map_rows(job, X, linear_scores)
    return scores.reshape(-1) if scores.size == len(scores) else scores


def _predict_labels(job: Job, X: Any) -> Any:
    return output_labels(job, best_labels(job, X))


def _score_labels(job: Job, X: Any, y: Any, sample_weight: Any = None) -> float:
    return accuracy_score(y, best_labels(job, X), sample_weight=sample_weight)


def best_labels(job: Job, X: Any) -> HostArray:
    model = job.model
    slopes = np.atleast_2d(model.coef_)
    bias = np.broadcast_to(model.intercept_, len(slopes))
    if len(slopes) == 1:  # the first class scores 0, and wins a tie
        slopes, bias = np.vstack([np.zeros_like(slopes), slopes]), np.append(0, bias)

    def best(job: Job, X: Matrix) -> DeviceArray:
        return argmax_scores(job.device, X, job.put(slopes, X.dtype), job.put(bias, X.dtype))

    return np.take(model.classes_, map_rows(job.to_host, X, best), axis=0)


REGRESSOR_METHODS: dict[str, Callable[..., Any]] = {
    "predict": _predict_values,
    "score": _score_values,
}
CLASSIFIER_METHODS: dict[str, Callable[..., Any]] = {
    "decision_function": decision_function,
    "predict": _predict_labels,
    "score": _score_labels,
}
