"""The shrinkage of Ledoit and Wolf (2004).

With S the covariance of n centred rows x, and m the mean of its diagonal, the estimate is

    (1 - a) S + a m I,    where a = min(1, b / |S - m I|^2) and b = (mean(|x|^4) - |S|^2) / n

in Frobenius norms. So beyond S it needs only each row's length.
"""

from __future__ import annotations

import math

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.distances import squared_distances
from pytest_gpuaccel.engine.primitives.streamed import Rows, blocks_of
from pytest_gpuaccel.engine.refusals import RefusedInput


def ledoit_wolf_shrinkage(
    device: Device, X: Rows, location: HostArray, covariance: DeviceArray
) -> float:
    """Return the weight of the identity, given the rows' covariance around `location`."""
    n_rows, n_columns = X.shape
    if n_columns == 1:
        return 0.0
    xp, origin = device.xp, device.upload(location[None].astype(X.dtype))
    with np.errstate(all="ignore"):
        fourth_powers = xp.zeros(1)
        for _, block in blocks_of(X):
            fourth_powers += xp.square(squared_distances(device, block, origin)).sum()
        from_target = covariance.copy()
        xp.fill_diagonal(from_target, covariance.diagonal() - covariance.diagonal().mean())
        spread = float(xp.square(from_target).sum())
        error = float((fourth_powers / n_rows - xp.square(covariance).sum())[0]) / n_rows
    if not math.isfinite(error + spread):
        raise RefusedInput
    return min(max(error, 0.0) / spread, 1.0) if spread else 0.0


def shrink(device: Device, covariance: DeviceArray, shrinkage: float) -> None:
    """Move a covariance towards the identity of the same trace, in place."""
    target = covariance.diagonal().mean() * shrinkage
    covariance *= 1 - shrinkage
    device.xp.fill_diagonal(covariance, covariance.diagonal() + target)
