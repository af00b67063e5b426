"""An encoder's columns of numbers and of text, and the check that it has only such."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.engine.job import Job, Output
from pytest_gpuaccel.engine.preprocessing import _sklearn, text_columns
from pytest_gpuaccel.engine.primitives import coded_columns, sorting
from pytest_gpuaccel.engine.primitives.coded_columns import CodedColumn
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
    # Which of the input's columns they are, ascending.
    features: list[int]


class CategoricalColumns:
    """An encoder's input on the device. Columns of numbers of one dtype are worked on together."""

    def __init__(
        self, job: Job[BaseEstimator], blocks: list[_Block], coded: Mapping[int, CodedColumn]
    ) -> None:
        """`coded` has the other columns by their numbers, each with its values as an array."""
        self._job, self._blocks, self._coded = job, blocks, coded
        n_rows = len(blocks[0].values if blocks else next(iter(coded.values())).codes)
        self.shape = n_rows, len(coded) + sum(len(block.features) for block in blocks)

    @classmethod
    def of_matrix(cls, job: Job[BaseEstimator], X: DeviceArray) -> CategoricalColumns:
        """Take the columns of an uploaded matrix."""
        return cls(job, [_Block(X, list(range(X.shape[1])))], {})

    @classmethod
    def upload(
        cls, job: Job[BaseEstimator], columns: Sequence[HostArray | CodedColumn]
    ) -> CategoricalColumns:
        """Upload those of a frame's columns that are not coded yet. They keep their dtypes."""
        coded, numbers = {}, {}
        for i, column in enumerate(columns):
            if isinstance(column, CodedColumn):
                coded[i] = column
            elif column.dtype.kind in "biuf":
                numbers[i] = column
            else:
                (coded[i],) = coded_columns.of_array(job.device, column[:, None])
        blocks, places = [], list(numbers)
        for dtype, own in _by_dtype(numbers[i].dtype.newbyteorder("=") for i in places).items():
            features = [places[i] for i in own]
            joined = job.device.upload_joined([np.asarray(numbers[i], dtype) for i in features])
            if dtype.kind == "f":
                job.check_finite(joined, allow_nan=True)
            blocks.append(_Block(joined.reshape(len(features), -1).T, features))
        return cls(job, blocks, coded)

    def take(self, job: Job[BaseEstimator], rows: DeviceArray | None) -> CategoricalColumns:
        """Return those rows, or with None all of them, for another job."""
        if rows is None:
            return CategoricalColumns(job, self._blocks, self._coded)
        take = job.device.xp.take
        blocks = [_Block(take(values.T, rows, axis=1).T, own) for values, own in self._blocks]
        coded = {i: column.take(job.device, rows) for i, column in self._coded.items()}
        return CategoricalColumns(job, blocks, coded)

    def between(self, first: int, stop: int) -> CategoricalColumns:
        """Return the columns from `first` up to `stop`, without a copy."""
        blocks = []
        for values, features in self._blocks:
            low, high = bisect_left(features, first), bisect_left(features, stop)
            if low < high:
                blocks.append(_Block(values[:, low:high], [i - first for i in features[low:high]]))
        coded = {i - first: self._coded[i] for i in range(first, stop) if i in self._coded}
        return CategoricalColumns(self._job, blocks, coded)

    def unique(self) -> tuple[list[HostArray], list[HostArray]]:
        """Return each column's distinct values, in its own dtype, and how often each occurs.

        They ascend, unless the column is coded.
        """
        device = self._job.device
        found = {i: (column.values, column.counts(device)) for i, column in self._coded.items()}
        for values, features in self._blocks:
            found.update(zip(features, sorting.unique_by_column(device, values), strict=True))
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
        coded = dict(self._coded)
        for block in self._blocks:
            dtypes = (_common_dtype(block.values.dtype, categories[i]) for i in block.features)
            for common, own in _by_dtype(dtypes).items():
                features = [block.features[i] for i in own]
                if common.kind == "O":
                    for i, feature in zip(own, features, strict=True):
                        coded[feature] = coded_columns.of_numbers(device, block.values[:, i])
                    continue
                values = block.values
                if len(own) < len(block.features):
                    values = values[:, job.put(own, np.int64)]
                put = partial(job.put_fitted, f"categories from {features[0]}", dtype=common)
                found, rows = sorting.searchsorted_columns(
                    device, values, [categories[i] for i in features], common, put
                )
                example = device.download(values[rows, device.xp.arange(len(own))])
                examples.update(zip(features, example[:, None], strict=True))
                if found.shape == self.shape:
                    indices = found
                    continue
                indices = device.xp.empty(self.shape, np.int64) if indices is None else indices
                indices[:, job.put(features, np.int64)] = found
        indices = device.xp.empty(self.shape, np.int64) if indices is None else indices
        for i, column in coded.items():
            table = _sklearn.category_indices(column.values, categories[i])
            indices[:, i] = job.put(table, np.int64)[column.codes]
            examples[i] = column.values[[table.argmax()]]
        return indices, [examples[i] for i in sorted(examples)]


def look_up(
    job: Job[BaseEstimator], indices: DeviceArray, tables: list[HostArray], dtype: np.dtype[Any]
) -> Output:
    """Look each column's indices up in that column's table. It overwrites `indices`."""
    if dtype.kind in "biuf":
        return job.output(look_up_on_device(job, indices, tables, dtype))
    # Only the host holds strings and objects.
    joined = _join_tables(job, indices, tables, dtype)
    return joined[job.device.download(indices)]


def look_up_on_device(
    job: Job[BaseEstimator], indices: DeviceArray, tables: list[HostArray], dtype: np.dtype[Any]
) -> DeviceArray:
    """As `look_up`, for tables of numbers."""
    return job.put_fitted("tables", _join_tables(job, indices, tables, dtype), None)[indices]


def check_input(call: MethodCall) -> Reason | None:
    """Return why the GPU does not take an encoder's input or its categories."""
    call = text_columns.with_sample(call)
    dtypes = reasons.encoded_dtypes(call, sklearn_class_of(call.estimator).__name__)
    if any(map(_is_unsupported, dtypes)):
        return _NOT_NUMBERS
    if call.method == "inverse_transform" or not any(map(reasons.is_text_dtype, dtypes)):
        return None
    return text_columns.check_objects(call.data)


def _common_dtype(dtype: np.dtype[Any], categories: HostArray) -> np.dtype[Any]:
    """Return the dtype in which numbers are compared with categories."""
    if categories.dtype.kind not in "biuf":
        return np.dtype(object)
    return sorting.widest_dtype(np.result_type(dtype, categories))


def _is_unsupported(dtype: object) -> bool:
    if hasattr(dtype, "is_temporal"):  # polars
        return bool(dtype.is_temporal())
    dtype = getattr(getattr(dtype, "categories", None), "dtype", dtype)  # pandas
    return getattr(dtype, "kind", "") in ("M", "m") or getattr(dtype, "char", "") in ("e", "g")


def _join_tables(
    job: Job[BaseEstimator], indices: DeviceArray, tables: list[HostArray], dtype: np.dtype[Any]
) -> HostArray:
    """Return the tables as one, and add each one's offset to its column of indices."""
    indices += job.put_fitted("offsets", np.cumsum([0, *map(len, tables[:-1])]), np.int64)
    return np.concatenate(tables, dtype=dtype, casting="unsafe")


def _by_dtype(dtypes: Iterable[np.dtype[Any]]) -> dict[np.dtype[Any], list[int]]:
    groups: dict[np.dtype[Any], list[int]] = {}
    for i, dtype in enumerate(dtypes):
        groups.setdefault(dtype, []).append(i)
    return groups
