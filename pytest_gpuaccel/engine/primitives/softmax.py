"""The softmax function, which turns scores into probabilities."""

from __future__ import annotations

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device


def log_softmax(device: Device, logs: DeviceArray) -> DeviceArray:
    """Makes each column's exponentials add up to 1, in place. Gives what it took from each."""
    xp = device.xp
    largest = logs.max(axis=0)
    largest = xp.where(xp.isfinite(largest), largest, 0)
    totals = xp.log(xp.exp(logs - largest).sum(axis=0)) + largest
    logs -= totals
    return totals
