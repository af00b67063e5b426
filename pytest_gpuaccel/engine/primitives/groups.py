"""Statistics of the rows of each class."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import RESIDENT_THREADS, WARP_SIZE, Kernel
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.columns import mean, reduce_partials
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix


class LabelGroups(NamedTuple):
    """The rows' labels, numbered from 0 up to `size`, and their weights."""

    device: Device
    labels: DeviceArray
    weights: DeviceArray
    size: int

    @classmethod
    def upload(
        cls, device: Device, labels: HostArray, size: int, weights: HostArray | None = None
    ) -> LabelGroups:
        """Upload labels and weights. Without weights, each row has 1."""
        on_device = (
            device.xp.ones(len(labels))
            if weights is None
            else device.upload(weights.astype(np.float64))
        )
        return cls(device, device.upload(labels.astype(np.int32)), on_device, size)

    def sums(self, X: Matrix) -> tuple[HostArray, HostArray]:
        """Return each group's weighted sum of rows, and its weight."""
        return sum_rows_by_label(self.device, X, self.labels, self.weights, self.size)

    def means(self, X: DeviceArray) -> tuple[HostArray, HostArray]:
        """Return each group's mean, which is zero if it has no weight, and its weight."""
        sums, weights = self.sums(X)
        return sums / np.where(weights, weights, np.inf)[:, None], weights

    def center(self, X: DeviceArray) -> tuple[HostArray, HostArray]:
        """As `means`, and subtract them from the rows in place.

        It does so twice, so that a column that is constant in a group becomes exactly zero.
        """
        total = np.zeros((self.size, X.shape[1]))
        for _ in range(2):
            means, weights = self.means(X)
            means = means.astype(X.dtype)
            on_device = self.device.upload(means)
            for rows in row_blocks(len(X), X[:1].nbytes, beside=X.nbytes):
                X[rows] -= on_device[self.labels[rows]]
            total += means
        return total, weights

    def center_relative(self, X: DeviceArray) -> HostArray:
        """As `center`, for the differences between the means. Their origin is arbitrary."""
        if X.dtype == np.float64:  # far from zero, its means would keep no more digits than it has
            X -= self.device.upload(mean(self.device, X))
        means = self.center(X)[0]
        return means - means[0]


_SUM_ROWS_BY_LABEL = Kernel.for_module(__file__, "sum_rows_by_label", 2)
_COLUMNS_PER_TILE = 128


def sum_rows_by_label(
    device: Device, X: Matrix, labels: DeviceArray, weights: DeviceArray, n_labels: int
) -> tuple[HostArray, HostArray]:
    """Return each label's weighted sum of rows, and its weight."""
    sums = reduce_partials(device, partial_sums_by_label(device, X, labels, weights, n_labels))
    return sums[:, :-1], sums[:, -1]


def partial_sums_by_label(
    device: Device,
    X: Matrix,
    labels: DeviceArray,
    weights: DeviceArray,
    n_labels: int,
    *,
    in_runs: bool = False,
) -> DeviceArray:
    """Return partial sums, which add up along the first axis. The last column is the weight.

    With `in_runs`, a few dense rows at a time are added in their own precision.
    """
    if isinstance(X, CsrMatrix):
        no_columns = device.xp.empty((len(X), 0), X.dtype)
        totals = partial_sums_by_label(device, no_columns, labels, weights, n_labels).sum(axis=0)
        sums = X.T.sums_by_label(labels, weights, n_labels).T
        return device.xp.ascontiguousarray(device.xp.concatenate([sums, totals], axis=1)[None])
    rows, n_columns = X.shape
    n_tiles = n_columns // _COLUMNS_PER_TILE + 1
    n_partials = max(
        1,
        min(rows // (8 * WARP_SIZE), 2 * RESIDENT_THREADS // (WARP_SIZE * n_labels * n_tiles)),
    )
    partials = device.xp.empty((n_partials, n_labels, n_columns + 1), np.float64)
    # Converting a weight in the kernel would take a whole warp a float64 instruction.
    weights = weights.astype(X.dtype, copy=False) if in_runs else weights
    arguments = X, rows, n_columns, labels, weights, n_labels, n_tiles, n_partials, partials
    device.launch(
        _SUM_ROWS_BY_LABEL.variant(int(in_runs)),
        X.dtype,
        n_partials * n_tiles * n_labels * WARP_SIZE,
        *arguments,
    )
    return partials
