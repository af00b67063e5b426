"""What each query's neighbours say of it."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.backends.cupy.nearest.search import Neighbors
from pytest_gpuaccel.device.interface import Device, DeviceArray, Kernel

_POLL_NEIGHBORS = Kernel.beside(__file__, "poll_neighbors")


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
