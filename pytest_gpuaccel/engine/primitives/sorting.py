"""Statistics of columns that need their values in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.csr_structure import row_of_each_value
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix

_COLUMN_QUANTILES = Kernel.for_module(__file__, "column_quantiles")
_COLUMN_MODES = Kernel.for_module(__file__, "column_modes")
_SEARCHSORTED_COLUMNS = Kernel.for_module(__file__, "searchsorted_columns", variants=3)
_WIDEST: list[np.dtype[Any]] = [np.dtype(np.float64), np.dtype(np.int64), np.dtype(np.uint64)]

# What CuPy's sort holds for each value, its result included.
_SORT_BYTES = 48


def quantiles(device: Device, X: Matrix, q: HostArray) -> HostArray:
    """Return a row for each of `q`, interpolated as NumPy's `nanquantile` does."""
    found, wanted = device.xp.empty((X.shape[1], len(q))), device.upload(q)
    for own, values, indptr in sorted_columns(device, X):
        arguments = values, indptr, len(indptr) - 1, len(X), wanted, len(q), found[own]
        device.launch(_COLUMN_QUANTILES, None, found[own].size, *arguments)
    return device.download(found).T


def modes(device: Device, X: Matrix) -> HostArray:
    """Return the least of each column's commonest values other than NaN, if it has any."""
    found = device.xp.empty(X.shape[1])
    for own, values, indptr in sorted_columns(device, X):
        threads = (len(indptr) - 1) * BLOCK_THREADS
        device.launch(_COLUMN_MODES, None, threads, values, indptr, len(X), found[own])
    return device.download(found)


def unique_by_column(device: Device, X: DeviceArray) -> Iterator[tuple[HostArray, HostArray]]:
    """Yield each column's unique values, ascending with one NaN last, and their counts."""
    xp, n_rows = device.xp, len(X)
    for _, block in sorted_blocks(device, X, widest_dtype(X.dtype)):
        ordered = block.reshape(-1)
        begins = xp.empty(len(ordered), bool)
        begins[1:] = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])
        begins[:: max(n_rows, 1)] = True
        found = xp.flatnonzero(begins)
        values, firsts = device.download(ordered[found]).astype(X.dtype), device.download(found)
        counts, cuts = np.diff(firsts, append=block.size), np.arange(1, len(block)) * n_rows
        cuts = np.searchsorted(firsts, cuts)
        for own, own_counts in zip(np.split(values, cuts), np.split(counts, cuts), strict=True):
            yield own.copy(), own_counts


def searchsorted_columns(
    device: Device,
    X: DeviceArray,
    known: Sequence[HostArray],
    dtype: np.dtype[Any],
    put: Callable[[HostArray], DeviceArray] | None = None,
) -> tuple[DeviceArray, DeviceArray]:
    """Return each value's index among its column's `known`, compared as `dtype`.

    An unknown value gets their number. The second result is, for each column, a row that has an
    unknown value, or else 0. `put` uploads `known`, for a caller that keeps them on the device.
    """
    found, unknown_rows = device.xp.empty(X.shape, np.int64), device.xp.zeros(len(known), np.int64)
    joined = (put or device.upload)(np.concatenate(known, dtype=dtype, casting="unsafe"))
    offsets = device.upload(np.cumsum([0, *map(len, known)], dtype=np.int64))
    n_rows, n_columns = X.shape
    arguments = (
        X.astype(dtype, order="C", copy=False),
        n_rows,
        n_columns,
        joined,
        offsets,
        found,
        unknown_rows,
    )
    device.launch(_SEARCHSORTED_COLUMNS.variant(_WIDEST.index(dtype)), None, X.size, *arguments)
    return found, unknown_rows


def widest_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the widest of its kind, so that few forms of each operation are compiled."""
    return _WIDEST[0 if dtype.kind == "f" else 2 if dtype == np.uint64 else 1]


def clear_nan_signs(device: Device, values: DeviceArray) -> None:
    """Call it before sorting a vector. CuPy goes by the bits, and puts the NaN of 0 / 0 first."""
    if values.dtype.kind == "f":
        device.xp.copyto(values, np.nan, where=values != values)


def sorted_blocks(
    device: Device, X: DeviceArray, dtype: DTypeLike
) -> Iterator[tuple[slice, DeviceArray]]:
    """Yield some columns at a time, each as an ascending row."""
    for own in row_blocks(X.shape[1], _SORT_BYTES * len(X), beside=4 * X.nbytes):
        block = X[:, own].T.astype(dtype, order="C")
        clear_nan_signs(device, block)
        (block if len(block) > 1 else block[0]).sort()  # CuPy sorts a vector far faster
        yield own, block


def sorted_by_column(device: Device, values: DeviceArray, columns: DeviceArray) -> DeviceArray:
    """Return the values in the order of their columns, and ascending within each. NaN is last."""
    clear_nan_signs(device, values)
    by_value = device.xp.argsort(values)
    return values[by_value[device.xp.argsort(columns[by_value], kind="stable")]]


def sorted_columns(device: Device, X: Matrix) -> Iterator[tuple[slice, DeviceArray, DeviceArray]]:
    """Yield a slice of columns, their stored values in order as float64, and their `indptr`."""
    n_rows, n_columns = X.shape
    if isinstance(X, CsrMatrix):
        values, indptr = X.T.values.astype(np.float64), X.T.indptr
        columns = row_of_each_value(device, indptr, len(values))
        yield slice(0, n_columns), sorted_by_column(device, values, columns), indptr
        return
    for own, block in sorted_blocks(device, X, np.float64):
        yield own, block, device.upload(np.arange(len(block) + 1, dtype=np.int64) * n_rows)
