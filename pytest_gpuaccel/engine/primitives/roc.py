"""The area under the ROC curve, as the share of pairs whose positive row scores higher."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device


def twice_ordered_pairs(
    device: Device, scores: DeviceArray, negative: DeviceArray, positive: DeviceArray
) -> DeviceArray:
    """Return twice the weight of those pairs, where a tie is half, from each row's two weights.

    `negative` is int64, since a running sum of floats on a GPU does not repeat exactly.
    """
    xp = device.xp
    order = xp.argsort(scores)
    ascending = scores[order]
    below = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(negative[order])])
    under, up_to = (xp.searchsorted(ascending, ascending, side=s) for s in ("left", "right"))
    return ((below[under] + below[up_to]) * positive[order]).sum()
