"""Statistics of columns, accumulated in float64 in a fixed order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, RESIDENT_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays

_FIND_NONFINITE = Kernel.for_module(__file__, "find_nonfinite")
_COLUMN_MOMENTS = Kernel.for_module(__file__, "column_moments")
_SPARSE_MOMENTS = Kernel.for_module(__file__, "sparse_moments")
_REDUCE_PARTIALS = Kernel.for_module(__file__, "reduce_partials")


class Moments(NamedTuple):
    """Statistics of each column, without its NaNs. The sums are weighted, and around a shift."""

    weight: HostArray
    sum: HostArray
    squares: HostArray
    low: HostArray
    high: HostArray


class MeanAndSquares(NamedTuple):
    """What a weighted variance needs, for each column."""

    weight: HostArray
    mean: HostArray
    # The weighted sum of squared deviations from the mean.
    squares: HostArray


def all_finite(device: Device, X: Matrix, *, allow_nan: bool = False) -> bool:
    """Tell whether no stored value is infinite, or NaN unless that is allowed."""
    array = csr_arrays(X)[0]
    if not array.size:
        return True
    found = device.xp.zeros(1, np.int32)
    threads = min(array.size, RESIDENT_THREADS)
    device.launch(_FIND_NONFINITE, array.dtype, threads, array, array.size, int(allow_nan), found)
    return not device.download(found)[0]


def partials_for(n_rows: int, n_columns: int) -> int:
    """Return how many threads should share a column, each with a partial result of its own."""
    return max(1, min(n_rows // 8, RESIDENT_THREADS // n_columns, 1 << 15))


def reduce_partials(device: Device, partials: DeviceArray, n_sums: int | None = None) -> HostArray:
    """Reduce the first axis: the first `n_sums` entries (or all) by adding, the rest by minimum."""
    reduced = device.xp.empty(partials.shape[1:], np.float64)
    n_entries = reduced.size
    arguments = partials, len(partials), n_entries, n_entries if n_sums is None else n_sums, reduced
    device.launch(_REDUCE_PARTIALS, np.float64, n_entries * BLOCK_THREADS, *arguments)
    return device.download(reduced)


def moments(
    device: Device, X: Matrix, weights: DeviceArray | None = None, shift: HostArray | None = None
) -> Moments:
    """Return each column's moments and extremes, in one pass."""
    if isinstance(X, CsrMatrix):
        return _sparse_moments(device, X, weights, shift)
    n_rows, n_columns = X.shape
    n_partials = partials_for(n_rows, n_columns)
    origin = None if shift is None else device.upload(shift)
    partials = device.xp.empty((n_partials, 5, n_columns), np.float64)
    arguments = X, n_rows, n_columns, weights, origin, n_partials, partials
    device.launch(_COLUMN_MOMENTS, X.dtype, n_partials * n_columns, *arguments)
    weight, total, squares, low, negated_high = reduce_partials(device, partials, 3 * n_columns)
    return Moments(weight, total, squares, low, -negated_high)


def _sparse_moments(
    device: Device, X: CsrMatrix, weights: DeviceArray | None, shift: HostArray | None
) -> Moments:
    n_rows, n_columns = X.shape
    n_partials = max(min(X.T.longest_row // 16, 4 * RESIDENT_THREADS // n_columns), 1)
    origin = np.zeros(n_columns) if shift is None else shift
    partials = device.xp.empty((n_partials, 6, n_columns), np.float64)
    arguments = *csr_arrays(X.T), n_columns, weights, device.upload(origin), n_partials, partials
    device.launch(_SPARSE_MOMENTS, X.dtype, n_partials * n_columns, *arguments)
    missing, stored, total, squares, *extremes = reduce_partials(device, partials, 4 * n_columns)
    has_zeros = np.diff(device.download(X.T.indptr)) < n_rows
    whole = float(n_rows) if weights is None else float(device.download(weights.sum()))
    zeros = np.maximum(whole - missing - stored, 0) * has_zeros
    low, negated_high = np.minimum(extremes, np.where(has_zeros, 0, np.inf))
    return Moments(
        whole - missing, total - zeros * origin, squares + zeros * origin**2, low, -negated_high
    )


def mean(device: Device, X: Matrix, weights: DeviceArray | None = None) -> HostArray:
    """Return each column's mean, or NaN for an empty one. That of a constant column is exact."""
    first = moments(device, X, weights)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(first.low == first.high, first.low, first.sum / first.weight)


def mean_and_squares(
    device: Device, X: Matrix, weights: DeviceArray | None = None
) -> MeanAndSquares:
    """Take two passes, so that data far from zero loses no digits. An empty column has zeros."""
    rough = np.nan_to_num(mean(device, X, weights), posinf=0, neginf=0)
    second = moments(device, X, weights, rough)
    drift = second.sum / np.where(second.weight == 0, 1, second.weight)
    return MeanAndSquares(second.weight, rough + drift, second.squares - drift * second.sum)
