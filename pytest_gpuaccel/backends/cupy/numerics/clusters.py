"""Distances from rows to centres, and the sums that move the centres."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import row_norms

from pytest_gpuaccel.backends.cupy.numerics.blocks import TILE_ROWS, row_blocks
from pytest_gpuaccel.backends.cupy.numerics.columns import fold
from pytest_gpuaccel.backends.cupy.numerics.scores import best_option
from pytest_gpuaccel.backends.cupy.numerics.sparse import Matrix, SparseRows
from pytest_gpuaccel.backends.cupy.refusals import RefusedInput
from pytest_gpuaccel.device.interface import (
    BLOCK_THREADS,
    MOST_COLUMNS,
    RESIDENT_THREADS,
    WARP_THREADS,
    Device,
    DeviceArray,
    HostArray,
    Kernel,
)

_ROW_DISTANCES = Kernel.beside(__file__, "row_distances")
_CLUSTER_SUMS = Kernel.beside(__file__, "cluster_sums")
_NEAREST_CENTERS = Kernel.beside(__file__, "nearest_centers")
_MOVE_CENTERS = Kernel.beside(__file__, "move_centers")

# As the kernels divide their work.
_THREADS_PER_ROW = 8
_COLUMNS_PER_TILE = 128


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
    labels: DeviceArray = None,
    changed: DeviceArray = None,
) -> DeviceArray:
    """By products, which are accurate only for data that has been moved near zero.

    Given `labels`, it overwrites them, and sets `changed` where one differs.
    """
    if isinstance(X, SparseRows):
        return _nearest_to_sparse_rows(device, X, centers, labels, changed)
    if X.shape[1] > MOST_COLUMNS:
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
    partials = _partial_sums(device, X, labels, weights, clusters)
    moved = Centers(xp.empty_like(centers.points), xp.empty_like(centers.bias))
    arguments = centers.points, clusters, X.shape[1], partials, len(partials), *moved, report[:-1]
    device.launch(_MOVE_CENTERS, X.dtype, clusters * BLOCK_THREADS, *arguments)
    found = device.download(report)
    return Move(moved, found[1::2].sum(), bool(found[-1]), not (found[:-1:2] > 0).all())


def squared_distances(
    device: Device, X: Matrix, points: DeviceArray, labels: DeviceArray = None
) -> DeviceArray:
    """One row for each point; with `labels`, one row of each sample's distance to its own."""
    if isinstance(X, SparseRows):
        return _distances_to_sparse_rows(device, X, points, labels)
    rows, columns = X.shape
    count = len(points) if labels is None else 1
    distances = device.xp.empty((count, rows), np.float64)
    arguments = X, rows, columns, points, count, labels, distances
    device.launch(_ROW_DISTANCES, X.dtype, rows * _THREADS_PER_ROW, *arguments)
    return distances


def cluster_sums(
    device: Device, X: Matrix, labels: DeviceArray, weights: DeviceArray, clusters: int
) -> tuple[HostArray, HostArray]:
    """Each cluster's weighted sum of rows, and its weight."""
    sums = fold(device, _partial_sums(device, X, labels, weights, clusters))
    return sums[:, :-1], sums[:, -1]


def _partial_sums(
    device: Device, X: Matrix, labels: DeviceArray, weights: DeviceArray, clusters: int
) -> DeviceArray:
    if isinstance(X, SparseRows):
        no_columns = device.xp.empty((len(X), 0), X.dtype)
        totals = _partial_sums(device, no_columns, labels, weights, clusters).sum(axis=0)
        sums = X.T.sums_by_label(labels, weights, clusters).T
        return device.xp.ascontiguousarray(device.xp.concatenate([sums, totals], axis=1)[None])
    rows, columns = X.shape
    tiles = columns // _COLUMNS_PER_TILE + 1
    lanes = max(
        1,
        min(rows // (8 * WARP_THREADS), 2 * RESIDENT_THREADS // (WARP_THREADS * clusters * tiles)),
    )
    partials = device.xp.empty((lanes, clusters, columns + 1), np.float64)
    arguments = X, rows, columns, labels, weights, clusters, tiles, lanes, partials
    device.launch(_CLUSTER_SUMS, X.dtype, lanes * tiles * clusters * WARP_THREADS, *arguments)
    return partials


def _nearest_to_sparse_rows(
    device: Device, X: SparseRows, centers: Centers, labels: DeviceArray, changed: DeviceArray
) -> DeviceArray:
    """In float64, since sparse rows cannot be moved near zero."""
    # By column, as each block's product reads them.
    points = device.xp.asfortranarray(centers.points, np.float64)
    nearest = best_option(device, X, points, (points * points).sum(axis=1) / -2)
    if labels is None:
        return nearest
    changed[...] = (labels != nearest).any()
    labels[...] = nearest
    return labels


def _distances_to_sparse_rows(
    device: Device, X: SparseRows, points: DeviceArray, labels: DeviceArray
) -> DeviceArray:
    xp, by_column = device.xp, device.xp.ascontiguousarray(points.T, np.float64)
    lengths = (by_column * by_column).sum(axis=0)
    distances = xp.empty((len(points) if labels is None else 1, len(X)), np.float64)
    for rows in row_blocks(len(X), 24 * len(points)):
        rest = lengths - 2 * (X[rows] @ by_column)
        distances[:, rows] = rest.T if labels is None else rest[xp.arange(len(rest)), labels[rows]]
    distances += X.squared_lengths
    return xp.maximum(distances, 0, out=distances)
