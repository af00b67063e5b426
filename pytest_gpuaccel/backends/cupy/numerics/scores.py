"""Choosing each row's best linear score: a classifier's class, or the nearest centre."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.backends.cupy.numerics.blocks import row_blocks
from pytest_gpuaccel.device.interface import Device, DeviceArray, HostArray, Kernel

_BEST_SCORES = Kernel.beside(__file__, "best_scores")


def best_option(device: Device, X: DeviceArray, slopes: HostArray, bias: HostArray) -> DeviceArray:
    """The argmax of `X @ slopes.T + bias` along each row, as int32."""
    options = len(slopes)
    on_device = device.upload(slopes.astype(X.dtype, copy=False))
    offsets = device.upload(bias.astype(X.dtype, copy=False))
    best = device.xp.empty(len(X), np.int32)
    for rows in row_blocks(len(X), options * X.itemsize):
        scores = on_device @ X[rows].T
        samples = scores.shape[1]
        device.launch(_BEST_SCORES, X.dtype, samples, scores, offsets, options, samples, best[rows])
        del scores  # before the next block is allocated
    return best
