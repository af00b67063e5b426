"""RobustScaler. It ignores NaN when it fits, and keeps NaN when it transforms."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from pytest_gpuaccel.compat.sklearn_private import plain_copy
from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import ARRAY, Parameters
from pytest_gpuaccel.engine.preprocessing import _sklearn, rescaling, verification
from pytest_gpuaccel.engine.preprocessing.rescaling import Values
from pytest_gpuaccel.engine.primitives import sorting
from pytest_gpuaccel.engine.primitives.entries import SparseEntries
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix
from pytest_gpuaccel.engine.primitives.streamed import Rows, Streamed
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.preprocessing import RobustScaler


def fit(job: Job[RobustScaler], X: UserInput, y: UserInput = None) -> None:
    features = job.validate(X, reset=True, accept_sparse=COMPRESSED)
    _learn(job, job.load(features, allow_nan=True))


def fit_transform(job: Job[RobustScaler], X: UserInput, y: UserInput = None) -> Output:
    return rescaling.fit_transform(
        job, X, _learn, _scale, job.model.copy, COMPRESSED, may_stream=False
    )


def transform(job: Job[RobustScaler], X: UserInput) -> Output:
    return rescaling.transform(job, X, _scale, job.model.copy, COMPRESSED)


def inverse_transform(job: Job[RobustScaler], X: UserInput) -> Output:
    return rescaling.inverse_transform(job, X, _unscale, job.model.copy, COMPRESSED)


def _learn(job: Job[RobustScaler], X: Rows) -> None:
    assert not isinstance(X, Streamed)  # a quantile needs its whole column
    model = job.model
    q_min, q_max = model.quantile_range
    if not 0 <= q_min <= q_max <= 100 or (model.with_centering and isinstance(X, CsrMatrix)):
        raise RefusedInput
    median, low, high = sorting.quantiles(job.device, X, np.array([50, q_min, q_max], float) / 100)
    if (is_empty := np.isnan(median)).any():  # for scikit-learn's own warnings
        plain_copy(model).fit(np.where(is_empty, np.nan, 0)[None])
    model.center_ = median.astype(X.dtype) if model.with_centering else None
    model.scale_ = None
    if model.with_scaling:
        dtype = np.nanpercentile(np.zeros(2, X.dtype), model.quantile_range).dtype
        model.scale_ = _sklearn.without_zeros(high.astype(dtype) - low.astype(dtype))
        if model.unit_variance:
            model.scale_ = model.scale_ / (ndtri(q_max / 100) - ndtri(q_min / 100))


def _scale(job: Job[RobustScaler], X: Values) -> None:
    if job.model.with_centering and not isinstance(X, SparseEntries):
        X -= job.put_fitted("center", job.model.center_, None)
    if job.model.with_scaling:
        rescaling.divide_columns(job, X, job.model.scale_)


def _unscale(job: Job[RobustScaler], X: Values) -> None:
    if job.model.with_scaling:
        rescaling.multiply_columns(job, X, job.model.scale_)
    if job.model.with_centering and not isinstance(X, SparseEntries):
        X += job.put_fitted("center", job.model.center_, None)


SPECS = (
    EstimatorSpec(
        "RobustScaler",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "transform": transform,
        },
        parameters=Parameters(
            *("copy", "unit_variance", "with_centering", "with_scaling"), quantile_range=(ARRAY,)
        ),
        verifier=verification.SCALER,
    ),
)
