"""LabelEncoder. For text, the GPU codes the labels, and scikit-learn sees each distinct one."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils.validation import column_or_1d

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.engine.job import Job, Output, UserInput, host_view
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.preprocessing import categories
from pytest_gpuaccel.engine.primitives import coded_columns, sorting
from pytest_gpuaccel.engine.primitives.coded_columns import CodedColumn
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.preprocessing import LabelEncoder


def fit(job: Job[LabelEncoder], y: UserInput) -> None:
    labels = _load(job, y)
    if isinstance(labels, CodedColumn):
        job.model.fit(labels.values)
    else:
        _learn(job, labels)


def fit_transform(job: Job[LabelEncoder], y: UserInput) -> Output:
    labels = _load(job, y)
    if isinstance(labels, CodedColumn):
        return _recode(job, labels, job.model.fit_transform(labels.values))
    _learn(job, labels)
    return _encode(job, labels, np.int64)


def transform(job: Job[LabelEncoder], y: UserInput) -> Output:
    model = job.model
    if is_cupy_array(y) and model.classes_.dtype.kind not in "biuf":
        y = job.device.download(y)
    labels = _load(job, y, model.classes_.dtype)
    if isinstance(labels, CodedColumn):
        return _recode(job, labels, sklearn_private.plain_copy(model).transform(labels.values))
    return _encode(job, labels, np.float64)


def inverse_transform(job: Job[LabelEncoder], y: UserInput) -> Output:
    classes, codes = job.model.classes_, _upload(job, y, _flatten(job, y))
    if not codes.size:
        return job.output(job.device.xp.empty(0))
    if codes.dtype.kind == "f":
        raise RefusedInput
    indices = codes.astype(np.int64, copy=False)
    if job.device.download(((indices < 0) | (indices >= len(classes))).any()):
        raise RefusedInput
    if classes.dtype.kind not in "biuf":
        return classes[job.device.download(indices)]
    return job.output(job.put_fitted("classes", classes, None)[indices])


def _load(
    job: Job[LabelEncoder], y: UserInput, dtype: DTypeLike | None = None
) -> DeviceArray | CodedColumn:
    if coded := coded_columns.of_series(job.device, y):
        return coded
    flat = _flatten(job, y, dtype)
    if flat.dtype.kind in "biuf":
        return _upload(job, y, flat)
    if not flat.size:
        return CodedColumn(job.device.xp.empty(0, np.int64), flat)
    return coded_columns.of_array(job.device, flat[:, None])[0]


def _flatten(job: Job[LabelEncoder], y: UserInput, dtype: DTypeLike | None = None) -> HostArray:
    cls, view = sklearn_class_of(job.model), host_view(y, keeps_dtype=True)
    return sklearn_private.call_from(cls, column_or_1d, view, dtype=dtype, warn=True)


def _upload(job: Job[LabelEncoder], y: UserInput, flat: HostArray) -> DeviceArray:
    if is_cupy_array(y):
        return y.ravel().astype(flat.dtype, copy=False)
    if flat.dtype.kind in "biuf":
        return job.put(flat, flat.dtype.newbyteorder("="))
    if flat.size:
        raise RefusedInput
    return job.device.xp.empty(0)


def _recode(job: Job[LabelEncoder], labels: CodedColumn, table: HostArray) -> Output:
    return job.output(job.put(table, None)[labels.codes])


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
        check_call=categories.check_input,
        parameters=Parameters(),
    ),
)
