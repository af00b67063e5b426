"""Percentiles of segments of sorted values, each to the last bit as scikit-learn finds it."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel

_CUMULATIVE_WEIGHTS = Kernel.for_module(__file__, "cumulative_weights")
_PICK_PERCENTILES = Kernel.for_module(__file__, "pick_percentiles")


class Method(IntEnum):
    """NumPy's methods. With weights, all but `AVERAGED` take the lower of two values."""

    LINEAR = 0
    MEDIAN = 1
    MIDPOINT = 2
    AVERAGED = 3


def of_segments(
    device: Device,
    values: DeviceArray,
    weights: DeviceArray | None,
    starts: HostArray,
    sizes: HostArray,
    percents: HostArray,
    method: Method,
) -> HostArray:
    """Return a row of percentiles for each segment. It overwrites `weights`."""
    n_segments, quantiles = len(starts), device.upload(percents / 100)
    bounds = device.upload(np.array([starts, sizes], np.int64))
    if weights is not None:
        device.launch(
            _CUMULATIVE_WEIGHTS, None, n_segments * BLOCK_THREADS, weights, bounds[0], bounds[1]
        )
    results = device.xp.empty((n_segments, len(quantiles)), np.float64)
    arguments = (
        values,
        weights,
        bounds[0],
        bounds[1],
        n_segments,
        quantiles,
        len(quantiles),
        int(method),
    )
    device.launch(_PICK_PERCENTILES, None, results.size, *arguments, results)
    return device.download(results)
