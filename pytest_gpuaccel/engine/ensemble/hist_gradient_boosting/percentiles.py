"""Percentiles of runs of sorted values, each to the last bit as scikit-learn finds it."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel

_RUNNING_TOTALS = Kernel.for_module(__file__, "running_totals")
_PICK_PERCENTILES = Kernel.for_module(__file__, "pick_percentiles")


class Method(IntEnum):
    """As NumPy's. With weights, all but `AVERAGED` take the lower of two values."""

    LINEAR = 0
    MEDIAN = 1
    MIDPOINT = 2
    AVERAGED = 3


def of_runs(
    device: Device,
    values: DeviceArray,
    weights: DeviceArray,
    starts: HostArray,
    sizes: HostArray,
    percents: HostArray,
    method: Method,
) -> HostArray:
    """A row for each run. It overwrites `weights`, which may be None."""
    runs, shares = len(starts), device.upload(percents / 100)
    bounds = device.upload(np.array([starts, sizes], np.int64))
    if weights is not None:
        device.launch(_RUNNING_TOTALS, None, runs * BLOCK_THREADS, weights, bounds[0], bounds[1])
    picked = device.xp.empty((runs, len(shares)), np.float64)
    arguments = values, weights, bounds[0], bounds[1], runs, shares, len(shares), int(method)
    device.launch(_PICK_PERCENTILES, None, picked.size, *arguments, picked)
    return device.download(picked)
