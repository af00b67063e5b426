"""The logarithms of probabilities, with NumPy's warning for a zero, which CuPy does not give."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device

_Logs = TypeVar("_Logs", bound=HostArray | DeviceArray)


def log(device: Device, probabilities: DeviceArray) -> DeviceArray:
    """Return their logarithms, with no warning, since these may be only one block of the rows."""
    with np.errstate(divide="ignore"):
        return device.xp.log(probabilities)


def warn_of_zeros(logs: _Logs) -> _Logs:
    """Return a call's logarithms, after whatever NumPy's error settings make of log(0)."""
    if logs.size and logs.min() == -np.inf:
        np.log(np.zeros(1))
    return logs
