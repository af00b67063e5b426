"""Rows against several normal distributions, in float64 unless a name says otherwise.

Results have a row for each distribution, since CuPy's reductions are fast down the first axis.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.gram import float32_gram, prefers_float32
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput


class Gaussians(NamedTuple):
    """Weighted normal distributions on the device, in the form that whitens rows."""

    # Three axes where the covariances are diagonal, and otherwise two.
    scales: DeviceArray
    offsets: DeviceArray
    log_constants: DeviceArray

    @classmethod
    def upload(
        cls, device: Device, means: HostArray, factors: HostArray, log_weights: HostArray
    ) -> Gaussians:
        """Take the precisions' Cholesky factors: a vector or a triangle each, or one for all."""
        (n_means, n_columns), is_diagonal = means.shape, factors.ndim == 2
        means, factors = means.astype(np.float64), factors.astype(np.float64)
        log_constants = _log_constants(factors, log_weights)
        if is_diagonal:
            scales, offsets = factors[:, :, None], means[:, :, None]
        else:
            scales = factors.transpose(0, 2, 1).reshape(-1, n_columns)
            offsets = (means[:, None] @ factors).reshape(n_means, n_columns, 1)
        return cls(*map(device.upload, (scales, offsets, log_constants)))

    def log_densities(self, device: Device, X: DeviceArray) -> DeviceArray:
        """Return the log of each distribution's weighted density at each row."""
        n_means, n_columns, _ = self.offsets.shape
        if n_columns != X.shape[1]:
            raise RefusedInput(EDITED_MODEL)
        found = device.xp.empty((n_means, len(X)))
        for rows, block in _by_column(X, n_means):
            if self.scales.ndim == 3:
                whitened = block - self.offsets
                whitened *= self.scales
            else:
                shape = len(self.scales) // n_columns, n_columns, -1
                whitened = (self.scales @ block).reshape(shape) - self.offsets
            whitened *= whitened
            found[:, rows] = whitened.sum(axis=1)
        found *= -0.5
        found += self.log_constants
        return found


class Float32Gaussians(NamedTuple):
    """As `Gaussians` with full covariances, for float32 rows on a GPU whose float64 is slow."""

    means: DeviceArray
    scales: DeviceArray
    log_constants: DeviceArray

    @classmethod
    def upload(
        cls, device: Device, means: HostArray, factors: HostArray, log_weights: HostArray
    ) -> Float32Gaussians:
        """Take the precisions' Cholesky factors: a triangle each, or one for all."""
        scales = np.broadcast_to(factors, (len(means), *factors.shape[1:])).transpose(0, 2, 1)
        narrow = (each.astype(np.float32, order="C") for each in (means[:, :, None], scales))
        return cls(*map(device.upload, (*narrow, _log_constants(factors, log_weights))))

    def log_densities(self, device: Device, X: DeviceArray) -> DeviceArray:
        """Return them in float64. Each mean is subtracted first, so that nothing cancels."""
        n_means, n_columns, _ = self.means.shape
        if n_columns != X.shape[1]:
            raise RefusedInput(EDITED_MODEL)
        found = device.xp.empty((n_means, len(X)))
        for rows, block in _by_column(X, n_means, np.float32):
            whitened = self.scales @ (block - self.means)
            whitened *= whitened
            found[:, rows] = whitened.sum(axis=1)
        found *= -0.5
        found += self.log_constants
        return found


def _log_constants(factors: HostArray, log_weights: HostArray) -> HostArray:
    diagonals = factors if factors.ndim == 2 else np.diagonal(factors, axis1=1, axis2=2)
    log_roots = np.log(diagonals, dtype=np.float64).sum(axis=1)
    return (log_weights + log_roots - diagonals.shape[1] * math.log(2 * math.pi) / 2)[:, None]


def weighted_sums(device: Device, X: DeviceArray, weights: DeviceArray) -> HostArray:
    """Return `weights @ X`."""
    products = (weights[:, rows] @ block.T for rows, block in _by_column(X, 1))
    return device.download(reduce(operator.add, products))


def scatters(
    device: Device, X: DeviceArray, weights: DeviceArray, means: HostArray, *, diagonal: bool
) -> HostArray:
    """Return the weighted scatter matrix around each mean, or only its diagonal."""
    if not diagonal and prefers_float32(device, X.dtype, *X.shape):
        found = _float32_scatters(device, X, weights, means)
        if found is not None:
            return found
    (n_means, n_columns), on_device = means.shape, device.upload(means[:, :, None])
    total = device.xp.zeros((n_means, n_columns, 1 if diagonal else n_columns))
    for rows, block in _by_column(X, n_means):
        deviations = block - on_device
        if diagonal:
            deviations *= deviations
            total += deviations @ weights[:, rows, None]
        else:
            total += (deviations * weights[:, None, rows]) @ deviations.transpose(0, 2, 1)
    return device.download(total[:, :, 0] if diagonal else total)


def _float32_scatters(
    device: Device, X: DeviceArray, weights: DeviceArray, means: HostArray
) -> HostArray | None:
    high = means.astype(np.float32)
    rounded, rest = (
        device.upload(each[:, None].astype(np.float32)) for each in (high, means - high)
    )

    def deviations() -> Iterator[DeviceArray]:
        for rows in _row_blocks(X, len(means), np.float32):
            block = X[rows] - rounded
            block -= rest
            block *= device.xp.sqrt(weights[:, rows, None].astype(np.float32))
            yield block

    gram = float32_gram(device, deviations, X.shape[1])
    return None if gram is None else device.download(gram)


def _by_column(
    X: DeviceArray, copies: int, dtype: DTypeLike = np.float64
) -> Iterator[tuple[slice, DeviceArray]]:
    for rows in _row_blocks(X, copies, dtype):
        yield rows, X[rows].T.astype(dtype, order="C")


def _row_blocks(X: DeviceArray, copies: int, dtype: DTypeLike) -> Iterator[slice]:
    """Yield few enough rows at a time to make so many copies of."""
    row_bytes = np.dtype(dtype).itemsize * X.shape[1] * copies
    return row_blocks(len(X), row_bytes, beside=copies * X.nbytes // 4)
