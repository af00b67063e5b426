"""Columns of numbers that stand for categories, and the check that an encoder has only such."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.engine.job import Job, Output
from pytest_gpuaccel.engine.primitives import sorting
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

_NOT_NUMBERS = Reason(
    "unsupported-input",
    "dates, durations and floats of 16 or over 64 bits are not supported on the GPU",
    "convert them to integers, float32 or float64",
    "dtype",
)


class _Block(NamedTuple):
    """The columns of one dtype."""

    values: DeviceArray
    # Which of the input's columns they are.
    features: list[int]


class CategoricalColumns:
    """An encoder's input on the device. Columns of one dtype are worked on together."""

    def __init__(self, job: Job[BaseEstimator], blocks: list[_Block]) -> None:
        self._job, self._blocks = job, blocks
        self.shape = len(blocks[0].values), sum(len(block.features) for block in blocks)

    @classmethod
    def of_matrix(cls, job: Job[BaseEstimator], X: DeviceArray) -> CategoricalColumns:
        """Take the columns of an uploaded matrix."""
        return cls(job, [_Block(X, list(range(X.shape[1])))])

    @classmethod
    def upload(cls, job: Job[BaseEstimator], columns: Sequence[HostArray]) -> CategoricalColumns:
        """Upload a frame's columns, which keep their dtypes."""
        blocks = []
        for dtype, features in _by_dtype(each.dtype.newbyteorder("=") for each in columns).items():
            if dtype.kind not in "biuf":
                raise RefusedInput
            joined = job.device.upload_joined([np.asarray(columns[i], dtype) for i in features])
            if dtype.kind == "f":
                job.check_finite(joined, allow_nan=True)
            blocks.append(_Block(joined.reshape(len(features), -1).T, features))
        return cls(job, blocks)

    def unique(self) -> tuple[list[HostArray], list[HostArray]]:
        """Return each column's unique values, in its own dtype, and how often each occurs."""
        found: dict[int, tuple[HostArray, HostArray]] = {}
        for values, features in self._blocks:
            uniques = sorting.unique_by_column(self._job.device, values)
            found.update(zip(features, uniques, strict=True))
        return [found[i][0] for i in sorted(found)], [found[i][1] for i in sorted(found)]

    def search(self, categories: Sequence[HostArray]) -> tuple[DeviceArray, list[HostArray]]:
        """Return each value's index among its column's categories, and one row of examples.

        An unknown value's index is the number of categories. The row has such a value in each
        column that has any.
        """
        job, device = self._job, self._job.device
        if len(categories) != self.shape[1]:
            raise RefusedInput
        indices = None
        examples: dict[int, HostArray] = {}
        for block in self._blocks:
            dtypes = (np.result_type(block.values.dtype, categories[i]) for i in block.features)
            for common, own in _by_dtype(map(sorting.widest_dtype, dtypes)).items():
                features = [block.features[i] for i in own]
                values = block.values
                if len(own) < len(block.features):
                    values = values[:, job.put(own, np.int64)]
                found, rows = sorting.searchsorted_columns(
                    device, values, [categories[i] for i in features], common
                )
                example = device.download(values[rows, device.xp.arange(len(own))])
                examples.update(zip(features, example[:, None], strict=True))
                if found.shape == self.shape:
                    indices = found
                    continue
                indices = device.xp.empty(self.shape, np.int64) if indices is None else indices
                indices[:, job.put(features, np.int64)] = found
        assert indices is not None
        return indices, [examples[i] for i in sorted(examples)]


def look_up(
    job: Job[BaseEstimator], indices: DeviceArray, tables: list[HostArray], dtype: np.dtype[Any]
) -> Output:
    """Look each column's indices up in that column's table. It overwrites `indices`."""
    if dtype.kind != "O":
        return job.output(look_up_on_device(job, indices, tables, dtype))
    # Only the host holds Python objects.
    joined = _join_tables(job, indices, tables, dtype)
    return joined[job.device.download(indices)]


def look_up_on_device(
    job: Job[BaseEstimator], indices: DeviceArray, tables: list[HostArray], dtype: np.dtype[Any]
) -> DeviceArray:
    """As `look_up`, for tables of numbers."""
    return job.put(_join_tables(job, indices, tables, dtype), None)[indices]


def check_numbers(call: MethodCall) -> Reason | None:
    """Return why an encoder's input or its categories are not numbers that the GPU takes."""
    dtypes = reasons.encoded_dtypes(call, sklearn_class_of(call.estimator).__name__)
    if any(map(reasons.is_text_dtype, dtypes)):
        return reasons.ON_TEXT
    return _NOT_NUMBERS if any(map(_is_unsupported, dtypes)) else None


def _is_unsupported(dtype: object) -> bool:
    if hasattr(dtype, "is_temporal"):  # polars
        return bool(dtype.is_temporal())
    dtype = getattr(getattr(dtype, "categories", None), "dtype", dtype)  # pandas
    return getattr(dtype, "kind", "") in ("M", "m") or getattr(dtype, "char", "") in ("e", "g")


def _join_tables(
    job: Job[BaseEstimator], indices: DeviceArray, tables: list[HostArray], dtype: np.dtype[Any]
) -> HostArray:
    """Return the tables as one, and add each one's offset to its column of indices."""
    indices += job.put(np.cumsum([0, *map(len, tables[:-1])]), np.int64)
    return np.concatenate(tables, dtype=dtype, casting="unsafe")


def _by_dtype(dtypes: Iterable[np.dtype[Any]]) -> dict[np.dtype[Any], list[int]]:
    groups: dict[np.dtype[Any], list[int]] = {}
    for i, dtype in enumerate(dtypes):
        groups.setdefault(dtype, []).append(i)
    return groups
