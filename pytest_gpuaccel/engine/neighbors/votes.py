"""Class votes and weighted means over each query's neighbours."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.neighbors._sklearn import NeighborsPredictor
from pytest_gpuaccel.engine.neighbors.search import Neighbors

_KNN_VOTE = Kernel.for_module(__file__, "knn_vote")


def classes_by_output(model: NeighborsPredictor) -> list[HostArray]:
    """Return a classifier's classes for each of its outputs, even where it has only one."""
    classes: Any = model.classes_
    return classes if model.outputs_2d_ else [classes]


def knn_vote(
    device: Device, neighbors: Neighbors, targets: DeviceArray, n_classes: int, *, by_distance: bool
) -> DeviceArray:
    """Return each class's share of the vote, by query and output; or with no classes, the mean."""
    (n_queries, n_neighbors), n_outputs = neighbors.indices.shape, targets.shape[1]
    votes = device.xp.zeros((n_queries, n_outputs, n_classes or 1), np.float64)
    distances = neighbors.distances if by_distance else None
    arguments = distances, neighbors.indices, n_queries, n_neighbors, targets, n_outputs, n_classes
    device.launch(_KNN_VOTE, None, n_queries * n_outputs, *arguments, votes)
    return votes
