"""MinMaxScaler and MaxAbsScaler. Both ignore NaN when fitting, and keep it when transforming."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import COMPRESSED, Job
from pytest_gpuaccel.engine.parameters import ARRAY, Parameters, parameter
from pytest_gpuaccel.engine.preprocessing import _sklearn
from pytest_gpuaccel.engine.preprocessing.rescaling import (
    VERIFIER,
    Values,
    divide_columns,
    multiply_columns,
    rescale,
    restore,
)
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.entries import SparseEntries
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec


def range_fit(job: Job, X: Any, y: Any = None) -> None:
    _sklearn.reset_scaler(job.model)
    range_partial_fit(job, X)


def range_partial_fit(job: Job, X: Any, y: Any = None) -> None:
    features = job.validate(X, reset=not hasattr(job.model, "n_samples_seen_"))
    _learn_range(job, job.load(features, allow_nan=True))


def range_fit_transform(job: Job, X: Any, y: Any = None) -> Any:
    _sklearn.reset_scaler(job.model)
    return rescale(job, X, _to_range, job.model.copy, learn=_learn_range)


def range_transform(job: Job, X: Any) -> Any:
    return rescale(job, X, _to_range, job.model.copy)


def range_inverse_transform(job: Job, X: Any) -> Any:
    return restore(job, X, _from_range, job.model.copy)


def size_fit(job: Job, X: Any, y: Any = None) -> None:
    _sklearn.reset_scaler(job.model)
    size_partial_fit(job, X)


def size_partial_fit(job: Job, X: Any, y: Any = None) -> None:
    first = not hasattr(job.model, "n_samples_seen_")
    _learn_size(
        job, job.load(job.validate(X, reset=first, accept_sparse=COMPRESSED), allow_nan=True)
    )


def size_fit_transform(job: Job, X: Any, y: Any = None) -> Any:
    _sklearn.reset_scaler(job.model)
    return rescale(job, X, _to_unit_size, job.model.copy, COMPRESSED, _learn_size)


def size_transform(job: Job, X: Any) -> Any:
    return rescale(job, X, _to_unit_size, job.model.copy, COMPRESSED)


def size_inverse_transform(job: Job, X: Any) -> Any:
    return restore(job, X, _from_unit_size, job.model.copy, COMPRESSED)


def _extremes(job: Job, X: Matrix) -> HostArray:
    """Each column's least and greatest value, as two rows."""
    found = columns.moments(job.device, X)
    extremes = np.where(found.weight > 0, [found.low, found.high], np.nan).astype(X.dtype)
    if not found.weight.all() and not isinstance(X, CsrMatrix):
        sklearn_private.plain_copy(job.model).fit(extremes)  # for its warning of a column of NaN
    return extremes


def _clip(job: Job, X: DeviceArray, bounds: Any) -> None:
    low, high = (job.put(bound, X.dtype) for bound in bounds)
    # Unlike CuPy's clip, these two keep NaN.
    job.device.xp.minimum(job.device.xp.maximum(X, low, out=X), high, out=X)


def _learn_range(job: Job, X: DeviceArray) -> None:
    model = job.model
    bottom, top = model.feature_range[:2]
    if bottom >= top:
        raise RefusedInput
    low, high = _extremes(job, X)
    if hasattr(model, "n_samples_seen_"):
        low, high = np.minimum(model.data_min_, low), np.maximum(model.data_max_, high)
    if _sklearn.RANGE_ROUNDS_TO_INPUT_DTYPE:
        bottom, top = np.asarray([bottom, top], X.dtype)
    model.n_samples_seen_ = getattr(model, "n_samples_seen_", 0) + len(X)
    model.data_min_, model.data_max_, model.data_range_ = low, high, high - low
    model.scale_ = (top - bottom) / _sklearn.without_zeros(model.data_range_)
    model.min_ = bottom - low * model.scale_


def _to_range(job: Job, X: DeviceArray) -> None:
    model = job.model
    X *= job.put(model.scale_, None)
    X += job.put(model.min_, None)
    if model.clip:
        _clip(job, X, model.feature_range[:2])


def _from_range(job: Job, X: DeviceArray) -> None:
    X -= job.put(job.model.min_, None)
    X /= job.put(job.model.scale_, None)


def _learn_size(job: Job, X: Matrix) -> None:
    model = job.model
    largest = abs(_extremes(job, X)).max(axis=0)
    if hasattr(model, "n_samples_seen_"):
        largest = np.maximum(model.max_abs_, largest)
    model.n_samples_seen_ = getattr(model, "n_samples_seen_", 0) + len(X)
    model.max_abs_, model.scale_ = largest, _sklearn.without_zeros(largest)


def _to_unit_size(job: Job, X: Values) -> None:
    divide_columns(job, X, job.model.scale_)
    if parameter(job.model, "clip", False):
        _clip(job, X.values if isinstance(X, SparseEntries) else X, (-1, 1))


def _from_unit_size(job: Job, X: Values) -> None:
    multiply_columns(job, X, job.model.scale_)


SPECS = (
    EstimatorSpec(
        "MaxAbsScaler",
        {
            "fit": size_fit,
            "fit_transform": size_fit_transform,
            "inverse_transform": size_inverse_transform,
            "partial_fit": size_partial_fit,
            "transform": size_transform,
        },
        verifier=VERIFIER,
        parameters=Parameters("clip", "copy"),
    ),
    EstimatorSpec(
        "MinMaxScaler",
        {
            "fit": range_fit,
            "fit_transform": range_fit_transform,
            "inverse_transform": range_inverse_transform,
            "partial_fit": range_partial_fit,
            "transform": range_transform,
        },
        verifier=VERIFIER,
        parameters=Parameters("clip", "copy", feature_range=(ARRAY,)),
    ),
)
