"""Statistics of columns, accumulated in float64 in a fixed order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, RESIDENT_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.finite import FiniteCheck
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays
from pytest_gpuaccel.engine.primitives.streamed import PerRow, Rows, Streamed, blocks_of, whole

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
    check = FiniteCheck(device, allow_nan=allow_nan)
    check.add(X)
    return check.passes()


def partials_for(n_rows: int, n_columns: int) -> int:
    """Return how many threads should share a column, each with a partial result of its own."""
    return max(1, min(n_rows // 8, RESIDENT_THREADS // n_columns, 1 << 15))


def reduce_partials(device: Device, partials: DeviceArray, n_sums: int | None = None) -> HostArray:
    """Reduce the first axis: the first `n_sums` entries (or all) by adding, the rest by minimum."""
    return device.download(reduce_on_device(device, partials, n_sums))


def reduce_on_device(
    device: Device, partials: DeviceArray, n_sums: int | None = None
) -> DeviceArray:
    """As `reduce_partials`, without waiting for the device."""
    reduced = device.xp.empty(partials.shape[1:], np.float64)
    n_entries = reduced.size
    arguments = partials, len(partials), n_entries, n_entries if n_sums is None else n_sums, reduced
    device.launch(_REDUCE_PARTIALS, np.float64, n_entries * BLOCK_THREADS, *arguments)
    return reduced


def moments(
    device: Device, X: Rows, weights: PerRow | None = None, shift: HostArray | None = None
) -> Moments:
    """Return each column's moments and extremes, in one pass."""
    if isinstance(X, CsrMatrix):
        return _sparse_moments(device, X, None if weights is None else whole(weights), shift)
    origin, table = None if shift is None else device.upload(shift), None
    for _, block, block_weights in blocks_of(X, weights):
        table = _merged(device, table, _table(device, block, block_weights, origin))
    assert table is not None
    return _download(device, table)


def _table(
    device: Device, X: Matrix, weights: DeviceArray | None, origin: DeviceArray | None
) -> DeviceArray:
    """Return the fields of `Moments` as rows on the device, with the last one negated."""
    if isinstance(X, CsrMatrix):
        shift = None if origin is None else device.download(origin)
        found = _sparse_moments(device, X, weights, shift)
        return device.upload(np.stack([*found[:-1], -found.high]))
    n_rows, n_columns = X.shape
    n_partials = partials_for(n_rows, n_columns)
    partials = device.xp.empty((n_partials, 5, n_columns), np.float64)
    arguments = X, n_rows, n_columns, weights, origin, n_partials, partials
    device.launch(_COLUMN_MOMENTS, X.dtype, n_partials * n_columns, *arguments)
    return reduce_on_device(device, partials, 3 * n_columns)


def _merged(device: Device, table: DeviceArray | None, other: DeviceArray) -> DeviceArray:
    """Add the table of further rows to the first one, in place."""
    if table is None:
        return other
    sums, extremes = table[:3], table[3:]
    sums += other[:3]
    device.xp.minimum(extremes, other[3:], out=extremes)
    return table


def _download(device: Device, table: DeviceArray) -> Moments:
    weight, total, squares, low, negated_high = device.download(table)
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
    all_rows = float(n_rows) if weights is None else float(device.download(weights.sum()))
    zeros = np.maximum(all_rows - missing - stored, 0) * has_zeros
    low, negated_high = np.minimum(extremes, np.where(has_zeros, 0, np.inf))
    return Moments(
        all_rows - missing, total - zeros * origin, squares + zeros * origin**2, low, -negated_high
    )


def mean(device: Device, X: Rows, weights: PerRow | None = None) -> HostArray:
    """Return each column's mean, or NaN for an empty one. That of a constant column is exact."""
    first = moments(device, X, weights)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(first.low == first.high, first.low, first.sum / first.weight)


def central_moments(
    device: Device, X: Rows, weights: PerRow | None = None
) -> tuple[HostArray, Moments]:
    """Return each column's mean, which is 0 for an empty one, and the moments around it.

    Each value is read twice, so that data far from zero loses no digits, but is uploaded once.
    """
    if not isinstance(X, Streamed):
        origin = np.nan_to_num(mean(device, X, weights), posinf=0, neginf=0)
        return origin, moments(device, X, weights, origin)
    running = RunningMoments(device, X.shape[1])
    for _, block, block_weights in blocks_of(X, weights):
        running.add(block, block_weights)
    return device.download(running.mean), running.moments()


def mean_and_squares(device: Device, X: Rows, weights: PerRow | None = None) -> MeanAndSquares:
    """Return them with the mean's rounding corrected. An empty column has zeros."""
    rough, second = central_moments(device, X, weights)
    drift = second.sum / np.where(second.weight == 0, 1, second.weight)
    return MeanAndSquares(second.weight, rough + drift, second.squares - drift * second.sum)


class RunningMoments:
    """The mean of the rows so far, and their moments around it. Adding rows needs no wait."""

    def __init__(self, device: Device, n_columns: int) -> None:
        self._device = device
        self.mean = device.xp.zeros(n_columns)
        self._around_zero: DeviceArray | None = None
        self._around_mean = device.xp.zeros((5, n_columns))
        self._around_mean[3:] = np.inf

    def add(self, X: Matrix, weights: DeviceArray | None) -> tuple[DeviceArray, DeviceArray]:
        """Take in more rows.

        Return how far the mean moved, and the earlier rows' sum of deviations from half-way there.
        """
        device, xp, table = self._device, self._device.xp, self._around_mean
        self._around_zero = raw = _merged(
            device, self._around_zero, _table(device, X, weights, None)
        )
        # As in `mean`, that of a constant column is exact.
        new_mean = xp.where(raw[3] == -raw[4], raw[3], raw[1] / (raw[0] + (raw[0] == 0)))
        move, self.mean = new_mean - self.mean, new_mean
        weight, deviations, squares = table[0], table[1], table[2]
        moved = weight * move
        halfway = deviations - moved / 2
        squares -= 2 * move * halfway
        deviations -= moved
        _merged(device, table, _table(device, X, weights, new_mean))
        return move, halfway

    def moments(self) -> Moments:
        """Return the moments around `mean`."""
        return _download(self._device, self._around_mean)
