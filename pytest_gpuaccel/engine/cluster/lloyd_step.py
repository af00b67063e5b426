"""One of Lloyd's iterations: label each row with its nearest centre, then update the centres."""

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
_UPDATE_CENTERS = Kernel.for_module(__file__, "update_centers")


class Centers(NamedTuple):
    """The cluster centres on the device, as nearest_centers.cu takes them."""

    points: DeviceArray
    # Minus half of each one's squared norm.
    bias: DeviceArray

    @classmethod
    def upload(cls, device: Device, points: HostArray) -> Centers:
        """Upload them with norms that round as scikit-learn's, which decides ties on integers."""
        return cls(device.upload(points), device.upload(row_norms(points, squared=True) / -2))


class LloydUpdate(NamedTuple):
    """The result of one iteration. With an empty cluster, the first two fields are not valid."""

    centers: Centers
    # The sum of the squares of how far the centres moved.
    center_shift: float
    labels_changed: bool
    has_empty_cluster: bool


def nearest_centers(
    device: Device,
    X: Matrix,
    centers: Centers,
    labels: DeviceArray | None = None,
    changed: DeviceArray | None = None,
) -> DeviceArray:
    """Return each row's label. It uses dot products, so dense rows must be centred near zero.

    Given `labels` and `changed`, it overwrites the first, and sets the second if any label differs.
    """
    if isinstance(X, CsrMatrix):
        nearest = _nearest_centers_sparse(device, X, centers)
        if labels is None or changed is None:
            return nearest
        changed[...] = (labels != nearest).any()
        labels[...] = nearest
        return labels
    if X.shape[1] > MAX_COLUMNS:
        raise RefusedInput
    labels = device.xp.empty(len(X), np.int32) if labels is None else labels
    n_threads = -(-len(X) // TILE_ROWS) * BLOCK_THREADS
    arguments = *centers, len(centers.points), labels, changed
    device.launch(_NEAREST_CENTERS, X.dtype, n_threads, X, *X.shape, *arguments)
    return labels


def lloyd_step(
    device: Device, X: Matrix, weights: DeviceArray, centers: Centers, labels: DeviceArray
) -> LloydUpdate:
    """Update `labels` in place, and return the new centres, with one wait for the device."""
    xp, n_clusters = device.xp, len(centers.points)
    # Each cluster's weight and squared shift, and then whether any label changed.
    statistics = xp.zeros(2 * n_clusters + 1, np.float64)
    nearest_centers(device, X, centers, labels, statistics[-1:])
    partials = partial_sums_by_label(device, X, labels, weights, n_clusters)
    new_centers = Centers(xp.empty_like(centers.points), xp.empty_like(centers.bias))
    inputs = centers.points, n_clusters, X.shape[1], partials, len(partials)
    n_threads = n_clusters * BLOCK_THREADS
    device.launch(_UPDATE_CENTERS, X.dtype, n_threads, *inputs, *new_centers, statistics[:-1])
    on_host = device.download(statistics)
    return LloydUpdate(
        centers=new_centers,
        center_shift=on_host[1::2].sum(),
        labels_changed=bool(on_host[-1]),
        has_empty_cluster=not (on_host[:-1:2] > 0).all(),
    )


def _nearest_centers_sparse(device: Device, X: CsrMatrix, centers: Centers) -> DeviceArray:
    """Compute the labels in float64, since sparse rows cannot be centred."""
    # By column, as each block's product reads them.
    points = device.xp.asfortranarray(centers.points, np.float64)
    return argmax_scores(device, X, points, (points * points).sum(axis=1) / -2)
