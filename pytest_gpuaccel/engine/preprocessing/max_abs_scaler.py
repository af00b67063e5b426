"""MaxAbsScaler. It ignores NaN when it fits, and keeps NaN when it transforms."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import Parameters, parameter
from pytest_gpuaccel.engine.preprocessing import _sklearn, rescaling, verification
from pytest_gpuaccel.engine.preprocessing.rescaling import Values
from pytest_gpuaccel.engine.primitives.streamed import Rows
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.preprocessing import MaxAbsScaler


def fit(job: Job[MaxAbsScaler], X: UserInput, y: UserInput = None) -> None:
    _sklearn.reset_scaler(job.model)
    partial_fit(job, X)


def partial_fit(job: Job[MaxAbsScaler], X: UserInput, y: UserInput = None) -> None:
    is_first = not hasattr(job.model, "n_samples_seen_")
    features = job.validate(X, reset=is_first, accept_sparse=COMPRESSED)
    _learn(job, job.load_or_stream(features, allow_nan=True, streams_sparse=True))


def fit_transform(job: Job[MaxAbsScaler], X: UserInput, y: UserInput = None) -> Output:
    _sklearn.reset_scaler(job.model)
    return rescaling.fit_transform(job, X, _learn, _scale, job.model.copy, COMPRESSED)


def transform(job: Job[MaxAbsScaler], X: UserInput) -> Output:
    return rescaling.transform(job, X, _scale, job.model.copy, COMPRESSED)


def inverse_transform(job: Job[MaxAbsScaler], X: UserInput) -> Output:
    return rescaling.inverse_transform(job, X, _unscale, job.model.copy, COMPRESSED)


def _learn(job: Job[MaxAbsScaler], X: Rows) -> None:
    model = job.model
    largest = abs(rescaling.column_extremes(job, X)).max(axis=0)
    if hasattr(model, "n_samples_seen_"):
        largest = np.maximum(model.max_abs_, largest)
    model.n_samples_seen_ = getattr(model, "n_samples_seen_", 0) + len(X)
    model.max_abs_, model.scale_ = largest, _sklearn.without_zeros(largest)


def _scale(job: Job[MaxAbsScaler], X: Values) -> None:
    rescaling.divide_columns(job, X, job.model.scale_)
    if parameter(job.model, "clip", False):
        rescaling.clip(job, rescaling.stored_values(X), (-1, 1))


def _unscale(job: Job[MaxAbsScaler], X: Values) -> None:
    rescaling.multiply_columns(job, X, job.model.scale_)


SPECS = (
    EstimatorSpec(
        "MaxAbsScaler",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "partial_fit": partial_fit,
            "transform": transform,
        },
        parameters=Parameters("clip", "copy"),
        verifier=verification.SCALER,
    ),
)
