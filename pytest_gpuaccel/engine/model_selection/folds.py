"""Cutting folds and shuffling columns on the device, from one upload of the user's matrix."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine import residency, resident_csr
from pytest_gpuaccel.engine.primitives import csr_structure
from pytest_gpuaccel.engine.primitives.csr_structure import offsets_of
from pytest_gpuaccel.engine.residency import ResidentArray, Uploaded

# A search gives every candidate the same folds. Beyond so many, their rows are uploaded each time.
_MAX_KEPT_FOLDS = 32


class RowNumbers:
    """The rows of each fold, on the device."""

    def __init__(self, n_rows: int) -> None:
        self._n_rows = n_rows
        self._uploaded: dict[bytes, tuple[HostArray, DeviceArray]] = {}

    def are_valid(self, rows: Any) -> bool:
        """Tell whether they are an array of row numbers. CuPy would wrap one that is too large."""
        if not (type(rows) is np.ndarray and rows.ndim == 1 and rows.dtype.kind == "i"):
            return False
        return bool(rows.size and rows.min() >= 0 and rows.max() < self._n_rows)

    def upload(self, device: Device, rows: HostArray) -> DeviceArray:
        """Return them on the device. The caller must never change `rows`."""
        key = rows[:: max(len(rows) // 16, 1)].tobytes()
        known = self._uploaded.get(key)
        if known and np.array_equal(known[0], rows):
            return known[1]
        uploaded = device.upload(rows.astype(np.int32) if self._n_rows < 1 << 31 else rows)
        if len(self._uploaded) < _MAX_KEPT_FOLDS:
            self._uploaded[key] = rows, uploaded
        return uploaded

    def clear(self) -> None:
        """Free them."""
        self._uploaded.clear()


class Folds:
    """The user's matrix for the length of one search, from which to take rows."""

    def __init__(self, X: Any, row_numbers: RowNumbers | None = None) -> None:
        self.X = X
        self.dense = None if resident_csr.is_plain(X) else Uploaded(X, _dtype_of(X))
        self._sparse: Any = None
        self.row_numbers = row_numbers or RowNumbers(X.shape[0])

    @staticmethod
    def can_cut(X: Any) -> bool:
        """Tell whether it is an array, a pandas frame or a CSR matrix, of numbers."""
        is_matrix = (type(X) is np.ndarray and X.ndim == 2) or resident_csr.is_plain(X)
        if not (is_matrix or _is_frame_of_numbers(X)) or 0 in X.shape:
            return False
        dtype = _dtype_of(X)
        return (dtype.kind in "iu" and dtype.isnative) or dtype in residency.FLOATS

    def dense_rows(self, rows: HostArray | None) -> ResidentArray:
        """Return those rows of a dense matrix, or with None all. They are gathered when used."""
        assert self.dense is not None
        return self.dense if rows is None else _Rows(self.dense, rows, self.row_numbers.upload)

    def sparse_whole(self, device: Device) -> Any:
        """Return a sparse matrix on the device, with its entries in the order stored."""
        X = self.X
        if self._sparse is None:
            indptr = csr_structure.upload_indptr(device, X)
            indices = csr_structure.upload_indices(device, X, indptr)[0]
            arrays = (
                csr_structure.upload_values(device, X),
                indices.astype(X.indptr.dtype, copy=False),
                indptr,
            )
            whole = resident_csr.on_device(device, type(X), *arrays, X.shape[1])
            self._sparse = residency.keep_or_download(device, whole, lambda: X)
        return self._sparse

    def sparse_rows(self, device: Device, rows: HostArray) -> Any:
        """Return those rows of it."""
        X, xp = self.X, device.xp
        whole, rows = self.sparse_whole(device), rows.copy()  # a splitter may write into `rows`
        starts: Any = resident_csr.stored_indptr(whole)
        values, columns = resident_csr.stored_arrays(whole)
        if type(values) is np.ndarray:
            return X[rows]
        numbers = self.row_numbers.upload(device, rows)
        firsts = starts[numbers]
        indptr = offsets_of(device, starts[1:][numbers] - firsts)
        size = device.download(indptr[-1:]).item()
        if not 0 < size <= np.iinfo(X.indptr.dtype).max:
            return X[rows]
        own_rows = csr_structure.row_of_each_value(device, indptr, size)
        entries: Any = (firsts - indptr[:-1])[own_rows] + xp.arange(size)
        chosen: Any = values[entries], columns[entries]
        arrays = chosen[0], chosen[1], indptr
        fold = resident_csr.on_device(device, type(X), *arrays, X.shape[1])
        return residency.keep_or_download(device, fold, partial(X.__getitem__, rows))

    def close(self) -> None:
        """Free the device's copy, which a traceback or a fold could otherwise keep."""
        residency.spill(self.dense)
        self._sparse = None
        self.row_numbers.clear()


def is_plain_frame(X: Any) -> bool:
    """Tell whether it is pandas' own frame, with values, and with no two columns of one name."""
    is_frame = type(X) is getattr(sys.modules.get("pandas"), "DataFrame", None)
    return is_frame and 0 not in X.shape and X.columns.is_unique


def _is_frame_of_numbers(X: Any) -> bool:
    return is_plain_frame(X) and all(
        isinstance(each, np.dtype) and each.kind in "biuf" for each in set(X.dtypes)
    )


def _dtype_of(X: Any) -> np.dtype[Any]:
    return np.result_type(*set(X.dtypes)) if hasattr(X, "iloc") else X.dtype


class _Rows(ResidentArray):
    def __init__(
        self, whole: Uploaded, rows: HostArray, upload: Callable[[Device, HostArray], DeviceArray]
    ) -> None:
        given, rows = whole.given, rows.copy()  # a splitter may write the next fold into it
        super().__init__(
            (len(rows), whole.shape[1]), whole.dtype, lambda: given.take(rows, axis=0), whole.frame
        )
        self._whole, self._rows, self._upload = whole, rows, upload

    def for_engine(self, device: Device) -> DeviceArray | HostArray:
        values = self._whole.for_engine(device)
        if not is_cupy_array(values):
            return self.recompute()
        return device.xp.take(values, self._upload(device, self._rows), axis=0)


class _ColumnOrder(NamedTuple):
    """One column's values, as the rows of the whole that they come from."""

    column: int
    rows: HostArray


class Shuffled(ResidentArray):
    """A copy of a matrix in which `permutation_importance` shuffles one column.

    It does so by `X[:, column] = X[order, column]`, for which this only notes the new order.
    """

    def __init__(self, whole: Uploaded) -> None:
        super().__init__(whole.shape, whole.dtype, whole.recompute, whole.frame)
        self._whole = whole
        self._order: _ColumnOrder | None = None

    def copy(self) -> Self:
        assert self._order is None
        return type(self)(self._whole)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is tuple and key[1] is ...:  # for `max_samples`
            return self.recompute().take(key[0], axis=0)
        if not (type(key) is tuple and type(key[0]) is np.ndarray and type(key[1]) is int):
            return super().__getitem__(key)
        rows, column = key
        assert self._order is None or self._order.column == column
        return _ColumnOrder(column, rows.copy() if self._order is None else self._order.rows[rows])

    def __setitem__(self, key: tuple[slice, int], order: _ColumnOrder) -> None:
        assert key == (slice(None), order.column)
        self._order, given = order, self._whole.given
        self.recompute = lambda: _with_order(given, order.column, order.rows)

    def for_engine(self, device: Device) -> DeviceArray | HostArray:
        values = self._whole.for_engine(device)
        if self._order is None or not is_cupy_array(values):
            return values if self._order is None else self.recompute()
        return _with_order(values, self._order.column, device.upload(self._order.rows))


def _with_order(X: Any, column: int, rows: Any) -> Any:
    shuffled = X.copy()
    if hasattr(X, "iloc"):
        shuffled.isetitem(column, X.iloc[:, column].to_numpy()[rows])
    else:
        shuffled[:, column] = X[:, column][rows]
    return shuffled
