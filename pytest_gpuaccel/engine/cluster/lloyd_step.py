"""One of Lloyd's iterations: label each row with its nearest centre, then move the centres."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import row_norms

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import MAX_COLUMNS, Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.argmax import argmax_scores
from pytest_gpuaccel.engine.primitives.blocks import TILE_ROWS
from pytest_gpuaccel.engine.primitives.groups import partial_sums_by_label
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput

_NEAREST_CENTERS = Kernel.for_module(__file__, "nearest_centers")
_MOVE_CENTERS = Kernel.for_module(__file__, "move_centers")


class Centers(NamedTuple):
    points: DeviceArray
    # Minus half of each one's squared length.
    bias: DeviceArray

    @classmethod
    def at(cls, device: Device, points: HostArray) -> Centers:
        """Lengths round as scikit-learn's do, which decides the ties on whole numbers."""
        return cls(device.upload(points), device.upload(row_norms(points, squared=True) / -2))


class Move(NamedTuple):
    """One of Lloyd's iterations. With an empty cluster, `centers` and `shift` are of no use."""

    centers: Centers
    # The sum of the squares of how far the centres moved.
    shift: float
    relabelled: bool
    has_empty_cluster: bool


def nearest_center(
    device: Device,
    X: Matrix,
    centers: Centers,
    labels: DeviceArray | None = None,
    changed: DeviceArray | None = None,
) -> DeviceArray:
    """By products, which are accurate only for data that has been moved near zero.

    Given `labels`, it overwrites them, and sets `changed` where one differs.
    """
    if isinstance(X, CsrMatrix):
        return _nearest_to_sparse_rows(device, X, centers, labels, changed)
    if X.shape[1] > MAX_COLUMNS:
        raise RefusedInput
    labels = device.xp.empty(len(X), np.int32) if labels is None else labels
    arguments = X, *X.shape, *centers, len(centers.points), labels, changed
    device.launch(_NEAREST_CENTERS, X.dtype, -(-len(X) // TILE_ROWS) * BLOCK_THREADS, *arguments)
    return labels


def lloyd_step(
    device: Device, X: Matrix, weights: DeviceArray, centers: Centers, labels: DeviceArray
) -> Move:
    """Update `labels`, and move the centres, with one wait for the device."""
    xp, clusters = device.xp, len(centers.points)
    report = xp.zeros(2 * clusters + 1, np.float64)
    nearest_center(device, X, centers, labels, report[-1:])
    partials = partial_sums_by_label(device, X, labels, weights, clusters)
    moved = Centers(xp.empty_like(centers.points), xp.empty_like(centers.bias))
    arguments = centers.points, clusters, X.shape[1], partials, len(partials), *moved, report[:-1]
    device.launch(_MOVE_CENTERS, X.dtype, clusters * BLOCK_THREADS, *arguments)
    found = device.download(report)
    return Move(moved, found[1::2].sum(), bool(found[-1]), not (found[:-1:2] > 0).all())


def _nearest_to_sparse_rows(
    device: Device, X: CsrMatrix, centers: Centers, labels: DeviceArray, changed: DeviceArray
) -> DeviceArray:
    """In float64, since sparse rows cannot be moved near zero."""
    # By column, as each block's product reads them.
    points = device.xp.asfortranarray(centers.points, np.float64)
    nearest = argmax_scores(device, X, points, (points * points).sum(axis=1) / -2)
    if labels is None:
        return nearest
    changed[...] = (labels != nearest).any()
    labels[...] = nearest
    return labels
