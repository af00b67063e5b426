"""What each query's neighbours say of it."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.neighbors.search import Neighbors

_POLL_NEIGHBORS = Kernel.for_module(__file__, "poll_neighbors")


def poll(
    device: Device, found: Neighbors, targets: DeviceArray, classes: int, *, by_distance: bool
) -> DeviceArray:
    """The share of each class, for each query and output. With no classes, the mean."""
    (queries, wanted), outputs = found.indices.shape, targets.shape[1]
    votes = device.xp.zeros((queries, outputs, classes or 1), np.float64)
    distances = found.distances if by_distance else None
    arguments = distances, found.indices, queries, wanted, targets, outputs, classes, votes
    device.launch(_POLL_NEIGHBORS, None, queries * outputs, *arguments)
    return votes
