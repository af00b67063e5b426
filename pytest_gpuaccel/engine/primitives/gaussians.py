"""Rows against several normal distributions, in float64.

Results have a row for each distribution, since CuPy's reductions are fast down the first axis.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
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
        diagonals = factors if is_diagonal else np.diagonal(factors, axis1=1, axis2=2)
        log_constants = (
            log_weights + np.log(diagonals).sum(axis=1) - n_columns * math.log(2 * math.pi) / 2
        )
        if is_diagonal:
            scales, offsets = factors[:, :, None], means[:, :, None]
        else:
            scales = factors.transpose(0, 2, 1).reshape(-1, n_columns)
            offsets = (means[:, None] @ factors).reshape(n_means, n_columns, 1)
        return cls(*map(device.upload, (scales, offsets, log_constants[:, None])))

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


def weighted_sums(device: Device, X: DeviceArray, weights: DeviceArray) -> HostArray:
    """Return `weights @ X`."""
    products = (weights[:, rows] @ block.T for rows, block in _by_column(X, 1))
    return device.download(reduce(operator.add, products))


def scatters(
    device: Device, X: DeviceArray, weights: DeviceArray, means: HostArray, *, diagonal: bool
) -> HostArray:
    """Return the weighted scatter matrix around each mean, or only its diagonal."""
    (n_means, n_columns), on_device = means.shape, device.upload(means[:, :, None])
    total = device.xp.zeros((n_means, n_columns, 1 if diagonal else n_columns))
    for rows, block in _by_column(X, n_means):
        deviations = block - on_device
        if diagonal:
            deviations *= deviations
            total += deviations @ weights[:, rows, None]
        else:
            total += (deviations * weights[:, None, rows]) @ deviations.transpose(0, 2, 1)
    found = device.download(total)
    return found[:, :, 0] if diagonal else found


def _by_column(X: DeviceArray, copies: int) -> Iterator[tuple[slice, DeviceArray]]:
    """Yield some rows at a time, transposed, and few enough to make so many copies of."""
    for rows in row_blocks(len(X), 8 * X.shape[1] * copies, beside=copies * X.nbytes // 4):
        yield rows, X[rows].T.astype(np.float64, order="C")
