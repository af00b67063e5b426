"""MinMaxScaler. It ignores NaN when it fits, and keeps NaN when it transforms."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import ARRAY, Parameters
from pytest_gpuaccel.engine.preprocessing import _sklearn, rescaling, verification
from pytest_gpuaccel.engine.preprocessing.rescaling import Values
from pytest_gpuaccel.engine.primitives.streamed import Rows
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.preprocessing import MinMaxScaler


def fit(job: Job[MinMaxScaler], X: UserInput, y: UserInput = None) -> None:
    _sklearn.reset_scaler(job.model)
    partial_fit(job, X)


def partial_fit(job: Job[MinMaxScaler], X: UserInput, y: UserInput = None) -> None:
    features = job.validate(X, reset=not hasattr(job.model, "n_samples_seen_"))
    _learn(job, job.load_or_stream(features, allow_nan=True))


def fit_transform(job: Job[MinMaxScaler], X: UserInput, y: UserInput = None) -> Output:
    _sklearn.reset_scaler(job.model)
    return rescaling.fit_transform(job, X, _learn, _scale, job.model.copy)


def transform(job: Job[MinMaxScaler], X: UserInput) -> Output:
    return rescaling.transform(job, X, _scale, job.model.copy)


def inverse_transform(job: Job[MinMaxScaler], X: UserInput) -> Output:
    return rescaling.inverse_transform(job, X, _unscale, job.model.copy)


def _learn(job: Job[MinMaxScaler], X: Rows) -> None:
    model = job.model
    bottom, top = model.feature_range[:2]
    if bottom >= top:
        raise RefusedInput
    low, high = rescaling.column_extremes(job, X)
    if hasattr(model, "n_samples_seen_"):
        low, high = np.minimum(model.data_min_, low), np.maximum(model.data_max_, high)
    if _sklearn.RANGE_ROUNDS_TO_INPUT_DTYPE:
        bottom, top = np.asarray([bottom, top], X.dtype)
    model.n_samples_seen_ = getattr(model, "n_samples_seen_", 0) + len(X)
    model.data_min_, model.data_max_, model.data_range_ = low, high, high - low
    model.scale_ = (top - bottom) / _sklearn.without_zeros(model.data_range_)
    model.min_ = bottom - low * model.scale_


def _scale(job: Job[MinMaxScaler], X: Values) -> None:
    model, values = job.model, rescaling.stored_values(X)
    values *= job.put_fitted("scale", model.scale_, None)
    values += job.put_fitted("min", model.min_, None)
    if model.clip:
        rescaling.clip(job, values, model.feature_range[:2])


def _unscale(job: Job[MinMaxScaler], X: Values) -> None:
    values = rescaling.stored_values(X)
    values -= job.put_fitted("min", job.model.min_, None)
    values /= job.put_fitted("scale", job.model.scale_, None)


SPECS = (
    EstimatorSpec(
        "MinMaxScaler",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "partial_fit": partial_fit,
            "transform": transform,
        },
        parameters=Parameters("clip", "copy", feature_range=(ARRAY,)),
        verifier=verification.SCALER,
    ),
)
