"""Squared Euclidean distances from rows to a few points, in float64."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix

_ROW_DISTANCES = Kernel.for_module(__file__, "row_distances")
# As the kernel divides its work.
_THREADS_PER_ROW = 8
# What dot products leave of a row's squared distance to itself, as a share of its squared length.
_ROUNDING = 2e-15


def squared_distances(
    device: Device, X: Matrix, points: DeviceArray, labels: DeviceArray | None = None
) -> DeviceArray:
    """Return a row for each point; or with `labels`, one row with each sample's own point."""
    if isinstance(X, CsrMatrix):
        return _distances_to_sparse_rows(device, X, points, labels)
    rows, n_columns = X.shape
    n_points = len(points) if labels is None else 1
    distances = device.xp.empty((n_points, rows), np.float64)
    arguments = X, rows, n_columns, points, n_points, labels, distances
    device.launch(_ROW_DISTANCES, X.dtype, rows * _THREADS_PER_ROW, *arguments)
    return distances


def _distances_to_sparse_rows(
    device: Device, X: CsrMatrix, points: DeviceArray, labels: DeviceArray | None
) -> DeviceArray:
    xp, by_column = device.xp, device.xp.ascontiguousarray(points.T, np.float64)
    squared_norms = (by_column * by_column).sum(axis=0)
    distances = xp.empty((len(points) if labels is None else 1, len(X)), np.float64)
    for rows in row_blocks(len(X), 24 * len(points)):
        rest = squared_norms - 2 * (X[rows] @ by_column)
        distances[:, rows] = rest.T if labels is None else rest[xp.arange(len(rest)), labels[rows]]
    distances += X.squared_lengths
    xp.copyto(distances, 0, where=distances < _ROUNDING * X.squared_lengths)
    return distances
