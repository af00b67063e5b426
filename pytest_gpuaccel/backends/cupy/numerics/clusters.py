"""Distances from rows to centres, and the sums that move the centres."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.backends.cupy.numerics.columns import fold
from pytest_gpuaccel.backends.cupy.numerics.scores import best_option
from pytest_gpuaccel.device.interface import (
    RESIDENT_THREADS,
    Device,
    DeviceArray,
    HostArray,
    Kernel,
)

_ROW_DISTANCES = Kernel.beside(__file__, "row_distances")
_CLUSTER_SUMS = Kernel.beside(__file__, "cluster_sums")

# As the kernels divide their work.
_THREADS_PER_ROW = 8
_WARP = 32
_COLUMNS_PER_TILE = 128


def nearest_center(device: Device, X: DeviceArray, centers: HostArray) -> DeviceArray:
    """By matrix product, which is accurate only for data that has been moved near zero."""
    half_norms = np.square(centers, dtype=np.float64).sum(axis=1) / 2
    return best_option(device, X, centers, -half_norms)


def squared_distances(
    device: Device, X: DeviceArray, points: DeviceArray, labels: DeviceArray = None
) -> DeviceArray:
    """One row for each point; with `labels`, one row of each sample's distance to its own."""
    rows, columns = X.shape
    count = len(points) if labels is None else 1
    distances = device.xp.empty((count, rows), np.float64)
    arguments = X, rows, columns, points, count, labels, distances
    device.launch(_ROW_DISTANCES, X.dtype, rows * _THREADS_PER_ROW, *arguments)
    return distances


def cluster_sums(
    device: Device, X: DeviceArray, labels: DeviceArray, weights: DeviceArray, clusters: int
) -> tuple[HostArray, HostArray]:
    """Each cluster's weighted sum of rows, and its weight."""
    rows, columns = X.shape
    tiles = columns // _COLUMNS_PER_TILE + 1
    lanes = max(1, min(rows // (8 * _WARP), 2 * RESIDENT_THREADS // (_WARP * clusters * tiles)))
    partials = device.xp.empty((lanes, clusters, columns + 1), np.float64)
    arguments = X, rows, columns, labels, weights, clusters, tiles, lanes, partials
    device.launch(_CLUSTER_SUMS, X.dtype, lanes * tiles * clusters * _WARP, *arguments)
    sums = fold(device, partials)
    return sums[:, :-1], sums[:, -1]
