"""`normalize` and `scale`, the function forms of Normalizer and StandardScaler."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.base import BaseEstimator

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.preprocessing import _sklearn, rescaling
from pytest_gpuaccel.engine.preprocessing.normalizer import normalize_rows
from pytest_gpuaccel.engine.preprocessing.rescaling import Values
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import FunctionSpec, unsupported_setting
from pytest_gpuaccel.results.records import Reason

# Values whose mean scikit-learn cannot remove: when it centres them, and when it scales them.
_TOO_LARGE, _TOO_CLOSE = [2.0**53, 2.0**53 + 2], [1.0, 1 + 2.0**-52]


def normalize(job: Job[BaseEstimator], X: UserInput, norm: str, axis: int, copy: bool) -> Output:
    def step(job: Job[BaseEstimator], values: Values) -> None:
        normalize_rows(job.device, values, norm)

    in_place = not copy and not is_cupy_array(X)
    features = job.validate_unnamed(
        X, force_writeable=in_place, accept_sparse="csr" if axis else "csc"
    )
    if axis:
        return rescaling.apply(job, features, step, copy, allow_nan=False)
    if features.is_sparse:
        by_column = replace(features, array=features.array.T)
        return rescaling.apply(job, by_column, step, copy, allow_nan=False).T
    transposed = job.device.xp.ascontiguousarray(job.load_dense(features).T)
    step(job, transposed)
    return rescaling.output_values(
        job, features, job.device.xp.ascontiguousarray(transposed.T), copy
    )


def scale(
    job: Job[BaseEstimator], X: UserInput, axis: int, with_mean: bool, with_std: bool, copy: bool
) -> Output:
    xp = job.device.xp
    features = job.validate_unnamed(X, accept_sparse="csc", ensure_2d=False)
    if features.is_sparse:
        if with_mean or axis:
            raise RefusedInput
        entries = job.load_entries(features, allow_nan=True)
        if with_std:
            found = columns.mean_and_squares(job.device, entries.as_csr())
            with np.errstate(invalid="ignore"):
                variances = (found.squares / found.weight).astype(features.dtype)
            rescaling.divide_columns(job, entries, np.sqrt(_sklearn.without_zeros(variances)))
        return rescaling.output_values(job, features, entries, copy)
    if axis >= features.array.ndim:
        raise RefusedInput
    values = job.load_dense(features, allow_nan=True)
    by_column = xp.ascontiguousarray(values.T) if axis else values.reshape(len(values), -1)
    _standardize(job, by_column, values.ndim, with_mean, with_std)
    return rescaling.output_values(
        job, features, xp.ascontiguousarray(by_column.T) if axis else values, copy
    )


def _standardize(
    job: Job[BaseEstimator], X: DeviceArray, ndim: int, with_mean: bool, with_std: bool
) -> None:
    """Take scikit-learn's steps in place. After each, it warns of a mean that is left."""
    found = columns.mean_and_squares(job.device, X)
    means = np.where(found.weight > 0, found.mean, np.nan).astype(X.dtype)
    if with_mean:
        X -= job.put(np.nanmean(means[None], axis=0), None)  # with NumPy's warning for all NaN
    if with_std:
        np.nanstd(means[None], axis=0)  # the same
    if with_mean:
        _center_again(job, X, _TOO_LARGE, with_std=False)
    if with_std:
        scales = np.sqrt(found.squares.clip(0) / found.weight.clip(1)).astype(X.dtype)
        # Of a vector, only a scale of exactly zero is replaced.
        scales = _sklearn.without_zeros(scales) if ndim == 2 else scales + (scales == 0)
        X /= job.put(scales, None)
    if with_mean and with_std:
        _center_again(job, X, _TOO_CLOSE, with_std=True)


def _center_again(
    job: Job[BaseEstimator], X: DeviceArray, example: list[float], *, with_std: bool
) -> None:
    left: HostArray = np.nanmean(columns.mean(job.device, X)[None], axis=0)
    if not np.allclose(left, 0):
        preprocessing.scale(example, with_std=with_std)  # for its warning
        X -= job.put(left, X.dtype)


def _check_normalize(arguments: Mapping[str, Any]) -> Reason | None:
    hint = "take the norms with np.linalg.norm"
    return unsupported_setting("return_norm", True, hint) if arguments["return_norm"] else None


FUNCTIONS = (
    FunctionSpec(
        "normalize",
        normalize,
        Parameters("axis", "copy", "return_norm", norm=("l1", "l2", "max")),
        check_call=_check_normalize,
        refused="`return_norm`: `True`",
    ),
    FunctionSpec("scale", scale, Parameters("axis", "with_mean", "with_std", "copy")),
)
