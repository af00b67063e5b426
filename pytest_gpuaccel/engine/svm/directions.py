"""Newton's directions for several problems at once, with Hessians `I + X.T @ diag(c) @ X`."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import (
    CsrMatrix,
    Matrix,
    scores_by_sample,
    sums_over_samples,
)

# The most columns whose Hessian is formed whole, for dense data and for sparse.
DENSE_LIMIT, SPARSE_LIMIT = 2048, 256
# The most for the host, which is done before cuSOLVER has begun.
_HOST_LIMIT = 128
# Up to this many values, one product for every problem beats leaving out the flat rows.
_SMALL_VALUES = 1 << 21
# Conjugate gradients stop after so many products, or with this share of the gradient left.
_MAX_PRODUCTS, _SLACK = 250, 0.1
# The whole diagonal would scatter the many eigenvalues that are exactly 1.
_DIAGONAL_SHARE = 0.01
# Of the diagonal, where rounding would lose the identity beside collinear columns.
_DAMPING = 1e-14


class Directions:
    def __init__(self, device: Device, X: Matrix) -> None:
        self._device, self._X = device, X
        self.is_exact = X.shape[1] <= (SPARSE_LIMIT if isinstance(X, CsrMatrix) else DENSE_LIMIT)

    def at(self, gradients: DeviceArray, curvatures: DeviceArray, wanted: HostArray) -> DeviceArray:
        """A row for each problem. Those that are not `wanted` may be zeros."""
        if not self.is_exact:
            return self._by_conjugate_gradients(gradients, curvatures, wanted)
        device, X, width = self._device, self._X, self._X.shape[1]
        if width > _HOST_LIMIT:
            found = device.xp.zeros(gradients.shape)
            for i in map(int, np.flatnonzero(wanted)):
                hessian = self._gram(curvatures[i])
                diagonal = hessian.reshape(-1)[:: width + 1]
                diagonal += 1 + _DAMPING * diagonal
                found[i] = device.linalg.solve(hessian, -gradients[i])
            return found
        if isinstance(X, CsrMatrix) or curvatures.size * width > _SMALL_VALUES:
            grams = np.zeros((len(wanted), width, width))
            for i in map(int, np.flatnonzero(wanted)):
                grams[i] = device.download(self._gram(curvatures[i]))
        else:
            weighted = (curvatures[:, None] * self._by_column).reshape(-1, len(X))
            grams = device.download(weighted @ X).reshape(-1, width, width)
        hessians = grams + (1 + _DAMPING * grams) * np.eye(width)
        sides = device.download(gradients)[:, :, None]
        return device.upload(-np.linalg.solve(hessians, sides)[:, :, 0])

    @cached_property
    def _by_column(self) -> DeviceArray:
        return self._device.xp.ascontiguousarray(self._X.T)

    @cached_property
    def _squares(self) -> Matrix:
        X = self._X
        return X.squared_by_column() if isinstance(X, CsrMatrix) else X * X

    def _gram(self, curvatures: DeviceArray) -> DeviceArray:
        xp, X, width = self._device.xp, self._X, self._X.shape[1]
        curved, gram = xp.flatnonzero(curvatures), xp.zeros((width, width))
        for part in row_blocks(len(curved), 8 * width):
            chosen = curved[part]
            block = X.dense(chosen) if isinstance(X, CsrMatrix) else xp.take(X, chosen, axis=0)
            block *= xp.sqrt(xp.take(curvatures, chosen))[:, None]
            gram += block.T @ block
        return gram

    def _by_conjugate_gradients(
        self, gradients: DeviceArray, curvatures: DeviceArray, wanted: HostArray
    ) -> DeviceArray:
        device, X = self._device, self._X

        def dots(one: DeviceArray, other: DeviceArray) -> HostArray:
            return device.download((one * other).sum(axis=1))

        def ratios(above: HostArray, below: HostArray, where: HostArray) -> DeviceArray:
            return device.upload(np.where(where, above / np.where(where, below, 1), 0)[:, None])

        scales = 1 + _DIAGONAL_SHARE * sums_over_samples(self._squares, curvatures)
        scales = device.xp.ascontiguousarray(scales)
        found, residuals = device.xp.zeros(gradients.shape), -gradients
        heading = residuals / scales
        left = dots(residuals, heading)
        enough = _SLACK**2 * left
        for _ in range(_MAX_PRODUCTS):
            wanted = wanted & (left > enough)
            if not wanted.any():
                break
            bend = heading + sums_over_samples(X, curvatures * scores_by_sample(device, X, heading))
            strides = ratios(left, dots(heading, bend), wanted)
            found += strides * heading
            residuals -= strides * bend
            scaled = residuals / scales
            left, before = dots(residuals, scaled), left
            heading = scaled + ratios(left, before, wanted) * heading
        return found
