"""Statistics of columns that need their values in order. All leave NaN out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pytest_gpuaccel.backends.cupy.numerics.blocks import row_blocks
from pytest_gpuaccel.backends.cupy.numerics.sparse import Matrix, SparseRows
from pytest_gpuaccel.backends.cupy.numerics.structure import owners
from pytest_gpuaccel.device.interface import BLOCK_THREADS, Device, DeviceArray, HostArray, Kernel

_COLUMN_QUANTILES = Kernel.beside(__file__, "column_quantiles")
_COLUMN_MODES = Kernel.beside(__file__, "column_modes")

# What CuPy's sort holds for each value, its result included.
_SORT_BYTES = 48


def quantiles(device: Device, X: Matrix, shares: HostArray) -> HostArray:
    """A row for each share, interpolated as NumPy does. NaN for an empty column."""
    found, wanted = device.xp.empty((X.shape[1], len(shares))), device.upload(shares)
    for own, values, starts in _sorted_columns(device, X):
        arguments = values, starts, len(starts) - 1, len(X), wanted, len(shares), found[own]
        device.launch(_COLUMN_QUANTILES, None, found[own].size, *arguments)
    return device.download(found).T


def modes(device: Device, X: Matrix) -> HostArray:
    """The least of each column's commonest values. NaN for an empty column."""
    found = device.xp.empty(X.shape[1])
    for own, values, starts in _sorted_columns(device, X):
        threads = (len(starts) - 1) * BLOCK_THREADS
        device.launch(_COLUMN_MODES, None, threads, values, starts, len(X), found[own])
    return device.download(found)


def distinct(device: Device, values: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    """A vector's values, ascending, with one NaN last; and where each begins in that order."""
    xp = device.xp
    ordered = xp.sort(values)
    begins = xp.ones(len(ordered), bool)
    begins[1:] = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])
    firsts = xp.flatnonzero(begins)
    return ordered[firsts], firsts


def positions(device: Device, values: DeviceArray, known: DeviceArray) -> DeviceArray:
    """Where each value stands among the ascending `known`; for any other, their number."""
    xp = device.xp
    found = xp.searchsorted(known[:-1], values)
    nearest = known[found]
    is_known = (nearest == values) | ((nearest != nearest) & (values != values))
    return xp.where(is_known, found, len(known))


def _sorted_columns(device: Device, X: Matrix) -> Iterator[tuple[slice, DeviceArray, DeviceArray]]:
    """Some columns; their stored values in float64, each column's ascending; their starts."""
    xp, (rows, width) = device.xp, X.shape
    if isinstance(X, SparseRows):
        values, starts = X.T.values.astype(np.float64), X.T.starts
        by_value = xp.argsort(values)
        by_column = xp.argsort(owners(device, starts, len(values))[by_value], kind="stable")
        yield slice(0, width), values[by_value[by_column]], starts
        return
    for own in row_blocks(width, _SORT_BYTES * rows, beside=4 * X.nbytes):
        block = X[:, own].T.astype(np.float64, order="C")
        block.sort(axis=1)
        yield own, block, device.upload(np.arange(len(block) + 1, dtype=np.int64) * rows)
