"""The way into a least-squares fit, and the way out."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput


def load(
    job: Job, X: Any, y: Any, target_dtype: Any = None, **checks: Any
) -> tuple[Matrix, DeviceArray, HostArray]:
    """`X`; the targets as columns, in its precision unless told otherwise; and `y` as validated."""
    features, y = job.validate_with_target(
        X, y, multi_output=True, y_numeric=True, accept_sparse=COMPRESSED, **checks
    )
    if sparse.issparse(y):
        raise RefusedInput
    X = job.load(features)
    dtype = np.dtype(target_dtype or X.dtype)
    return X, job.load(Features(y.astype(dtype, copy=False).reshape(len(y), -1), dtype)), y


def centred(job: Job, X: Matrix, Y: DeviceArray, weights: HostArray | None) -> CenteredData:
    if weights is not None and not (weights.min() >= 0 < weights.max()):
        raise RefusedInput
    return CenteredData(job.device, X, Y, job.put(weights), center=job.model.fit_intercept)


def set_solution(
    model: Any, data: CenteredData, coefficients: HostArray, y_ndim: int, dtype: Any = None
) -> None:
    """A single target's coefficients make a vector."""
    x_mean, y_mean = data.means
    coefficients = coefficients.astype(dtype or data.dtype, order="C")
    intercepts = (y_mean - coefficients @ x_mean).astype(coefficients.dtype)
    model.coef_ = coefficients[0] if data.targets == 1 else coefficients
    if model.fit_intercept:
        model.intercept_ = intercepts[0] if y_ndim == 1 else intercepts
    else:
        model.intercept_ = 0.0
