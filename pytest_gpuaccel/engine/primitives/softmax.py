"""The softmax function, which turns scores into probabilities.

Classes run down the first axis, where CuPy's reductions read adjacent values.
"""

from __future__ import annotations

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device


def softmax(device: Device, scores: DeviceArray) -> DeviceArray:
    """Replace each column by its exponentials, scaled to add up to 1, and return the array."""
    scores -= scores.max(axis=0)
    device.xp.exp(scores, out=scores)
    scores /= scores.sum(axis=0)
    return scores


def log_softmax(device: Device, logs: DeviceArray) -> DeviceArray:
    """Subtract each column's log-sum-exp from it, in place, and return those log-sum-exps."""
    xp = device.xp
    largest = logs.max(axis=0)
    largest = xp.where(xp.isfinite(largest), largest, 0)
    totals = xp.log(xp.exp(logs - largest).sum(axis=0)) + largest
    logs -= totals
    return totals
