"""Rows against several normal distributions, in float64.

Results have a row for each distribution, since CuPy's reductions are fast down the first axis.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from functools import reduce

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput


def log_densities(
    device: Device, X: DeviceArray, means: HostArray, factors: HostArray, log_weights: HostArray
) -> DeviceArray:
    """`factors` standardise deviations: a vector or a triangle for each mean, or for all."""
    (count, width), is_diagonal = means.shape, factors.ndim == 2
    means, factors = means.astype(np.float64), factors.astype(np.float64)
    if width != X.shape[1]:
        raise RefusedInput(EDITED_MODEL)
    diagonals = factors if is_diagonal else np.diagonal(factors, axis1=1, axis2=2)
    peaks = log_weights + np.log(diagonals).sum(axis=1) - width * math.log(2 * math.pi) / 2
    if is_diagonal:
        scales, offsets = device.upload(factors[:, :, None]), device.upload(means[:, :, None])
    else:
        scales = device.upload(factors.transpose(0, 2, 1).reshape(-1, width))
        offsets = device.upload((means[:, None] @ factors).reshape(count, width, 1))
    found = device.xp.empty((count, len(X)))
    for rows, block in _by_column(X, count):
        if is_diagonal:
            standard = block - offsets
            standard *= scales
        else:
            standard = (scales @ block).reshape(len(factors), width, -1) - offsets
        standard *= standard
        found[:, rows] = standard.sum(axis=1)
    found *= -0.5
    found += device.upload(peaks[:, None])
    return found


def weighted_sums(device: Device, X: DeviceArray, shares: DeviceArray) -> HostArray:
    """`shares @ X`."""
    products = (shares[:, rows] @ block.T for rows, block in _by_column(X, 1))
    return device.download(reduce(operator.add, products))


def scatters(
    device: Device, X: DeviceArray, shares: DeviceArray, means: HostArray, *, diagonal: bool
) -> HostArray:
    """Around each mean, the deviations' outer products or squares, weighted by its shares."""
    (count, width), on_device = means.shape, device.upload(means[:, :, None])
    total = device.xp.zeros((count, width, 1 if diagonal else width))
    for rows, block in _by_column(X, count):
        deviations = block - on_device
        if diagonal:
            deviations *= deviations
            total += deviations @ shares[:, rows, None]
        else:
            total += (deviations * shares[:, None, rows]) @ deviations.transpose(0, 2, 1)
    found = device.download(total)
    return found[:, :, 0] if diagonal else found


def _by_column(X: DeviceArray, copies: int) -> Iterator[tuple[slice, DeviceArray]]:
    """Some rows, transposed; few enough for so many copies of them."""
    for rows in row_blocks(len(X), 8 * X.shape[1] * copies, beside=copies * X.nbytes // 4):
        yield rows, X[rows].T.astype(np.float64, order="C")
