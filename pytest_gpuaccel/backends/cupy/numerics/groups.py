"""Statistics of the rows of each class."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.backends.cupy.numerics.blocks import row_blocks
from pytest_gpuaccel.backends.cupy.numerics.clusters import cluster_sums
from pytest_gpuaccel.backends.cupy.numerics.sparse import Matrix
from pytest_gpuaccel.device.interface import Device, DeviceArray, HostArray


class Groups(NamedTuple):
    device: Device
    labels: DeviceArray
    weights: DeviceArray
    size: int

    @classmethod
    def upload(
        cls, device: Device, labels: HostArray, size: int, weights: HostArray | None = None
    ) -> Groups:
        on_device = (
            device.xp.ones(len(labels))
            if weights is None
            else device.upload(weights.astype(np.float64))
        )
        return cls(device, device.upload(labels.astype(np.int32)), on_device, size)

    def sums(self, X: Matrix) -> tuple[HostArray, HostArray]:
        """Each group's weighted sum of rows, and its weight."""
        return cluster_sums(self.device, X, self.labels, self.weights, self.size)

    def means(self, X: DeviceArray) -> tuple[HostArray, HostArray]:
        """With each group's weight. Zeros for a group that has none."""
        sums, weights = self.sums(X)
        return sums / np.where(weights, weights, np.inf)[:, None], weights

    def centre(self, X: DeviceArray) -> tuple[HostArray, HostArray]:
        """As `means`, and takes them from the rows in place.

        It goes round twice, so that a column that is constant in a group becomes exactly zero.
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
