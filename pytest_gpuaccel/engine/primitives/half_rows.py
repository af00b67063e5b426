"""Rows in float16, whose products on the tensor cores rule out most pairs of a search.

kernels/half_rows.cuh has the bounds that keep such a search exact.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.primitives import columns

_ROUND_ROWS = Kernel.for_module(__file__, "round_rows")

# As in half_rows.cuh.
_CHUNK_COLUMNS, _QUAD = 32, 4
# With fewer, the plain kernels are as quick. With more, the bound on the sums' error is too wide.
_MIN_COLUMNS, MAX_HALF_COLUMNS = 8, 8192
# Of the GPU's memory, so that the copy does not crowd out a call that would fit without it.
_MAX_MEMORY_SHARE = 1 / 8
# The rows' largest value becomes about two to this power, which leaves room for other rows.
_EXPONENT = 12


class HalfRows(NamedTuple):
    """The struct in half_rows.cuh."""

    values: DeviceArray
    half_squares: DeviceArray
    sizes: DeviceArray
    floors: DeviceArray
    n_chunks: int
    n_padded: int


class HalfScaling(NamedTuple):
    """The shift and the factor that bring a matrix, and rows like its own, into float16's range."""

    origin: DeviceArray
    scale: float

    @classmethod
    def fit(cls, device: Device, X: DeviceArray) -> HalfScaling | None:
        """Return None where the tensor cores cannot help, or the copy would be too large."""
        if not (device.has_tensor_cores and _MIN_COLUMNS <= X.shape[1] <= MAX_HALF_COLUMNS):
            return None
        if len(X) * 2 * (X.shape[1] + _CHUNK_COLUMNS) > device.total_bytes * _MAX_MEMORY_SHARE:
            return None
        moments = columns.moments(device, X)
        with np.errstate(all="ignore"):
            mean, spread = moments.sum / moments.weight, (moments.high - moments.low).max()
        if not 1e-15 < spread < 1e15:  # or its square might not be a float32
            return None
        return cls(device.upload(mean.astype(X.dtype)), 2.0 ** (_EXPONENT - math.frexp(spread)[1]))

    def round(self, device: Device, X: DeviceArray, stride: int = 1) -> HalfRows:
        """Round the rows, in the order of a scan that steps `stride` rows at a time."""
        xp, n_chunks = device.xp, -(-X.shape[1] // _CHUNK_COLUMNS)
        # A kernel reads a block's worth of rows from any row on.
        n_padded = (-(-len(X) // BLOCK_THREADS) + 1) * BLOCK_THREADS
        values = xp.empty((n_chunks, n_padded, _CHUNK_COLUMNS), np.uint16)
        bounds = xp.empty((3, n_padded), np.float32)
        rows = HalfRows(values, bounds[0], bounds[1], bounds[2], n_chunks, n_padded)
        device.launch(_ROUND_ROWS, X.dtype, n_padded * _QUAD, X, *X.shape, stride, *self, rows)
        return rows
