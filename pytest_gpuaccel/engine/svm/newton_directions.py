"""Newton's directions for the linear SVMs, for several problems on the same samples at once.

Each solves `(I + X' diag(curvatures) X) d = -gradient`: exactly where the Hessian is small enough
to form, and otherwise roughly, by conjugate gradients.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives import conjugate_gradients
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
# Up to this many values, one product for all problems beats leaving out the rows of no curvature.
_SMALL_VALUES = 1 << 21
# Conjugate gradients stop after so many products, or with this fraction of the gradient left.
_MAX_PRODUCTS, _RTOL = 250, 0.1
# The preconditioner takes this fraction of the data's part of the diagonal. All of it would scatter
# the many eigenvalues that are exactly 1.
_DIAGONAL_FRACTION = 0.01
# A fraction of the diagonal, added where rounding would lose the identity beside collinear columns.
_DAMPING = 1e-14


class NewtonDirections:
    """The solver for one matrix X. `is_exact` tells whether it forms the Hessians."""

    def __init__(self, device: Device, X: Matrix) -> None:
        self._device, self._X = device, X
        self.is_exact = X.shape[1] <= (SPARSE_LIMIT if isinstance(X, CsrMatrix) else DENSE_LIMIT)

    def solve(
        self, gradients: DeviceArray, curvatures: DeviceArray, is_active: HostArray
    ) -> DeviceArray:
        """Return a direction for each problem. Those that are not active may be zeros."""
        if not self.is_exact:
            return self._solve_inexactly(gradients, curvatures, is_active)
        device, X, n_features = self._device, self._X, self._X.shape[1]
        if n_features > _HOST_LIMIT:
            directions = device.xp.zeros(gradients.shape)
            for i in map(int, np.flatnonzero(is_active)):
                hessian = self._gram(curvatures[i])
                device.xp.fill_diagonal(hessian, 1 + (1 + _DAMPING) * hessian.diagonal())
                directions[i] = device.linalg.solve(hessian, -gradients[i])
            return directions
        if isinstance(X, CsrMatrix) or curvatures.size * n_features > _SMALL_VALUES:
            grams = np.zeros((len(is_active), n_features, n_features))
            for i in map(int, np.flatnonzero(is_active)):
                grams[i] = device.download(self._gram(curvatures[i]))
        else:
            weighted = (curvatures[:, None] * self._transposed).reshape(-1, len(X))
            grams = device.download(weighted @ X).reshape(-1, n_features, n_features)
        hessians = grams + (1 + _DAMPING * grams) * np.eye(n_features)
        right_hand_sides = device.download(gradients)[:, :, None]
        return device.upload(-np.linalg.solve(hessians, right_hand_sides)[:, :, 0])

    @cached_property
    def _transposed(self) -> DeviceArray:
        return self._device.xp.ascontiguousarray(self._X.T)

    @cached_property
    def _squares(self) -> Matrix:
        X = self._X
        return X.squared_by_column() if isinstance(X, CsrMatrix) else X * X

    def _gram(self, curvatures: DeviceArray) -> DeviceArray:
        """Return `X.T @ diag(curvatures) @ X`, from only the rows that have a curvature."""
        xp, X, n_features = self._device.xp, self._X, self._X.shape[1]
        curved, gram = xp.flatnonzero(curvatures), xp.zeros((n_features, n_features))
        for part in row_blocks(len(curved), 8 * n_features):
            row_indices = curved[part]
            block = (
                X.dense(row_indices)
                if isinstance(X, CsrMatrix)
                else xp.take(X, row_indices, axis=0)
            )
            block *= xp.sqrt(xp.take(curvatures, row_indices))[:, None]
            gram += block.T @ block
        return gram

    def _solve_inexactly(
        self, gradients: DeviceArray, curvatures: DeviceArray, is_active: HostArray
    ) -> DeviceArray:
        device, X = self._device, self._X

        def matvec(vectors: DeviceArray) -> DeviceArray:
            return vectors + sums_over_samples(X, curvatures * scores_by_sample(device, X, vectors))

        diagonal = 1 + _DIAGONAL_FRACTION * sums_over_samples(self._squares, curvatures)
        diagonal = device.xp.ascontiguousarray(diagonal)
        return conjugate_gradients.solve_batch(
            device, matvec, -gradients, _RTOL, _MAX_PRODUCTS, diagonal, is_active
        )
