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
from pytest_gpuaccel.engine.primitives.half_rows import HalfRows, HalfScaling
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput

_NEAREST_CENTERS = Kernel.for_module(__file__, "nearest_centers", 2)
_NEAREST_CENTERS_HALF = Kernel.for_module(__file__, "nearest_centers_half")
_UPDATE_CENTERS = Kernel.for_module(__file__, "update_centers")

# Up to so many rows times clusters, the launches for float16 take longer than they save.
MIN_HALF_SCORES = 1 << 24
# With fewer, reading the rows takes longer than their products.
_MIN_HALF_CLUSTERS = 8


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


class RoundedRows(NamedTuple):
    """A copy of the rows in float16, which tells most rows' nearest centres."""

    scaling: HalfScaling
    rows: HalfRows


def rounded_rows(device: Device, X: Matrix, n_clusters: int) -> RoundedRows | None:
    """Return the copy, if it makes `lloyd_steps` quicker. The labels are the same with it."""
    is_large = n_clusters >= _MIN_HALF_CLUSTERS and len(X) * n_clusters > MIN_HALF_SCORES
    if isinstance(X, CsrMatrix) or not is_large:
        return None
    scaling = HalfScaling.fit(device, X)
    return scaling and RoundedRows(scaling, scaling.round(device, X))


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
    _label_exactly(device, X, centers, labels, changed, None)
    return labels


def lloyd_steps(
    device: Device,
    X: Matrix,
    weights: DeviceArray,
    centers: Centers,
    labels: DeviceArray,
    rounded: RoundedRows | None = None,
    count: int = 1,
) -> list[LloydUpdate]:
    """Take so many steps with one wait for the device, and update `labels` in place."""
    xp, n_clusters, found = device.xp, len(centers.points), []
    # Each cluster's weight and squared shift, and then whether any label changed.
    statistics = xp.zeros((count, 2 * n_clusters + 1), np.float64)
    for step in range(count):
        changed = statistics[step, -1:]
        if rounded is None or isinstance(X, CsrMatrix):
            nearest_centers(device, X, centers, labels, changed)
        else:
            uncertain = _label_where_certain(device, rounded, centers, labels, changed)
            _label_exactly(device, X, centers, labels, changed, uncertain)
        partials = partial_sums_by_label(
            device, X, labels, weights, n_clusters, in_runs=device.has_slow_float64
        )
        inputs = centers.points, n_clusters, X.shape[1], partials, len(partials)
        centers = Centers(xp.empty_like(centers.points), xp.empty_like(centers.bias))
        n_threads = n_clusters * BLOCK_THREADS
        device.launch(_UPDATE_CENTERS, X.dtype, n_threads, *inputs, *centers, statistics[step, :-1])
        found.append(centers)
    return [
        LloydUpdate(
            centers=each,
            center_shift=on_host[1::2].sum(),
            labels_changed=bool(on_host[-1]),
            has_empty_cluster=not (on_host[:-1:2] > 0).all(),
        )
        for each, on_host in zip(found, device.download(statistics), strict=True)
    ]


def _label_where_certain(
    device: Device,
    rounded: RoundedRows,
    centers: Centers,
    labels: DeviceArray,
    changed: DeviceArray,
) -> DeviceArray:
    """Return the number of rows that are left, followed by those rows."""
    uncertain = device.xp.zeros(1 + len(labels), np.int32)
    given = rounded.rows, len(labels), rounded.scaling.round(device, centers.points)
    arguments = *given, len(centers.points), labels, changed, uncertain
    device.launch(_NEAREST_CENTERS_HALF, None, len(labels), *arguments)
    return uncertain


def _label_exactly(
    device: Device,
    X: DeviceArray,
    centers: Centers,
    labels: DeviceArray,
    changed: DeviceArray | None,
    listed: DeviceArray | None,
) -> None:
    kernel = _NEAREST_CENTERS.variant(int(listed is not None))
    n_threads = -(-len(X) // TILE_ROWS) * BLOCK_THREADS
    arguments = *centers, len(centers.points), labels, changed, listed
    device.launch(kernel, X.dtype, n_threads, X, *X.shape, *arguments)


def _nearest_centers_sparse(device: Device, X: CsrMatrix, centers: Centers) -> DeviceArray:
    """Compute the labels in float64, since sparse rows cannot be centred."""
    # By column, as each block's product reads them.
    points = device.xp.asfortranarray(centers.points, np.float64)
    return argmax_scores(device, X, points, (points * points).sum(axis=1) / -2)
