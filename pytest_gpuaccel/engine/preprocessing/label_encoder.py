"""LabelEncoder, on numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils.validation import column_or_1d

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.device.arrays import DeviceArray, is_cupy_array
from pytest_gpuaccel.engine.job import Job, Output, UserInput, host_view
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.preprocessing import categories
from pytest_gpuaccel.engine.primitives import sorting
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.preprocessing import LabelEncoder


def fit(job: Job[LabelEncoder], y: UserInput) -> None:
    _learn(job, _load(job, y))


def fit_transform(job: Job[LabelEncoder], y: UserInput) -> Output:
    labels = _load(job, y)
    _learn(job, labels)
    return _encode(job, labels, np.int64)


def transform(job: Job[LabelEncoder], y: UserInput) -> Output:
    return _encode(job, _load(job, y, job.model.classes_.dtype), np.float64)


def inverse_transform(job: Job[LabelEncoder], y: UserInput) -> Output:
    classes, codes = job.model.classes_, _load(job, y)
    if not codes.size:
        return job.output(job.device.xp.empty(0))
    if codes.dtype.kind == "f":
        raise RefusedInput
    indices = codes.astype(np.int64, copy=False)
    if job.device.download(((indices < 0) | (indices >= len(classes))).any()):
        raise RefusedInput
    return job.output(job.put(classes, None)[indices])


def _load(job: Job[LabelEncoder], y: UserInput, dtype: DTypeLike | None = None) -> DeviceArray:
    cls, view = sklearn_class_of(job.model), host_view(y, keeps_dtype=True)
    flat = sklearn_private.call_from(cls, column_or_1d, view, dtype=dtype, warn=True)
    if is_cupy_array(y):
        return y.ravel().astype(flat.dtype, copy=False)
    return job.put(flat, flat.dtype.newbyteorder("="))


def _learn(job: Job[LabelEncoder], labels: DeviceArray) -> None:
    ((job.model.classes_, _),) = sorting.unique_by_column(job.device, labels[:, None])


def _encode(job: Job[LabelEncoder], labels: DeviceArray, dtype_if_empty: DTypeLike) -> Output:
    classes = job.model.classes_
    if not labels.size:
        return job.output(job.device.xp.empty(0, dtype_if_empty))
    codes, unknown_rows = sorting.searchsorted_columns(
        job.device, labels[:, None], [classes], sorting.widest_dtype(labels.dtype)
    )
    if job.device.download(codes[unknown_rows]).item() == len(classes):
        raise RefusedInput
    return job.output(codes.reshape(-1))


SPECS = (
    EstimatorSpec(
        "LabelEncoder",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "transform": transform,
        },
        check_call=categories.check_numbers,
        parameters=Parameters(),
    ),
)
