"""Centred, weighted data as a linear operator, for the solvers that need only its products."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, dense_block
from pytest_gpuaccel.engine.primitives.streamed import Rows, whole


class CenteredOperator:
    """The matrix `A = diag(sqrt_weights) @ (X - mean)`, in float64.

    Dense data is centred once, or as it is streamed. Sparse data is centred inside each product, so
    that it stays sparse. Vectors with an entry for each sample stay on the device.
    """

    def __init__(self, data: CenteredData) -> None:
        self.device = device = data.device
        self.n_samples, self.n_features = data.rows, data.features
        X, Y = data.parts
        weights = None if data.weights is None else whole(data.weights)
        self.sqrt_weights = device.xp.ones(self.n_samples) if weights is None else weights**0.5
        # A row for each target, centred and weighted likewise.
        self.targets = (whole(Y) - device.upload(data.means[1])).T * self.sqrt_weights
        # Products with it still need `device_mean` taken off, and `sqrt_weights` applied.
        self.matrix: Rows = X
        self._mean = data.means[0]
        if not isinstance(X, CsrMatrix):
            self.matrix, self._mean = X - device.upload(self._mean), np.zeros(self.n_features)

    @cached_property
    def device_mean(self) -> DeviceArray:
        return self.device.upload(self._mean)

    def matvec(self, vector: HostArray) -> DeviceArray:
        """Return `A @ vector`."""
        product = self.matrix @ self.device.upload(vector)
        return (product - float(self._mean @ vector)) * self.sqrt_weights

    def rmatvec(self, vector: DeviceArray) -> tuple[HostArray, float]:
        """Return `A.T @ vector` and the norm of `vector`, which share one download."""
        parts = (
            self.matrix.T @ (vector * self.sqrt_weights),
            vector[None] @ self.sqrt_weights,
            vector[None] @ vector,
        )
        packed = self.device.download(self.device.xp.concatenate(parts))
        return packed[:-2] - self._mean * packed[-2], math.sqrt(packed[-1])

    def rmatvec_on_device(self, vector: DeviceArray) -> DeviceArray:
        """Return `A.T @ vector`, without waiting for the device."""
        product = self.matrix.T @ (vector * self.sqrt_weights)
        return product - self.device_mean * (vector @ self.sqrt_weights)

    def kernel_matrix(self) -> DeviceArray:
        """Return `A @ A.T`."""
        X, kernel = self.matrix, self.device.xp.empty((self.n_samples, self.n_samples))
        for rows in row_blocks(self.n_samples, 16 * self.n_features):
            kernel[rows] = (X @ dense_block(X, rows).T).T
        offsets = X @ self.device_mean - float(self._mean @ self._mean) / 2
        kernel -= offsets + offsets[:, None]
        kernel *= self.sqrt_weights * self.sqrt_weights[:, None]
        return kernel
