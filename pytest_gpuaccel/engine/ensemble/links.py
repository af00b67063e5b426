"""From a booster's raw predictions to its values, probabilities or classes."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel

_INVERSE_LINK = Kernel.for_module(__file__, "inverse_link")


class Link(IntEnum):
    """What `inverse_link` makes of raw predictions, in the order of inverse_link.cu."""

    IDENTITY = 0
    EXPONENTIAL = 1
    PROBABILITIES = 2
    # The index of the most probable class.
    ARGMAX = 3


def inverse_link(device: Device, raw_predictions: DeviceArray, link: Link) -> DeviceArray:
    """Return a new array of what `link` says. It is flat where each row has one result."""
    n_rows, n_outputs = raw_predictions.shape
    width = {Link.ARGMAX: 1, Link.PROBABILITIES: max(n_outputs, 2)}.get(link, n_outputs)
    dtype = np.int32 if link == Link.ARGMAX else np.float64
    results = device.xp.empty((n_rows, width) if width > 1 else n_rows, dtype)
    device.launch(
        _INVERSE_LINK, None, n_rows, raw_predictions, n_rows, n_outputs, int(link), results
    )
    return results
