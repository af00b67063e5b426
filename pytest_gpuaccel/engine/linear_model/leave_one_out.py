"""Ridge's error on each sample when fitted to all the others, for many penalties at once.

No fit is repeated. With centred, weighted data A and targets y:

    error[i] = (y[i] - fitted[i]) / (1 - leverage[i])

From the SVD `A = U S V'`, fitted = U S^2 / (S^2 + alpha) U' y. The leverages are that matrix's
diagonal, plus the intercept's part. For wide data, from the eigenvectors of `K = A A'`:

    error[i] = c[i] / G[i, i]        where G = inverse(K + alpha I) and c = G y
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.linear_model.operators import CenteredOperator
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.streamed import blocks_of


class LeaveOneOut:
    """The errors from the SVD, for data with more samples than features."""

    def __init__(self, data: CenteredData, *, has_intercept: bool) -> None:
        self._data, self._device = data, data.device
        self._has_intercept, self._total_weight = has_intercept, float(data.rows)
        if data.weights is not None:
            sums = [block.sum() for _, block in blocks_of(data.weights)]
            self._total_weight = float(sum(map(data.device.download, sums)))
        self._decompose()

    def _intercept_leverages(self, rows: slice) -> DeviceArray:
        """Return the part of these rows' leverages that is the intercept's."""
        weights = self._data.weights
        own = self._device.xp.ones(rows.stop - rows.start) if weights is None else weights[rows]
        return own / self._total_weight * self._has_intercept

    def _decompose(self) -> None:
        # An outlier's leverage is so near 1 that float32's digits would leave nothing of the rest.
        self._factors = self._data.factors(np.float64)

    def errors(self, alphas: HostArray) -> Iterator[tuple[slice, DeviceArray]]:
        """Yield blocks of rows, with `errors[row][target][alpha]` times the root of the weight."""
        data, upload = self._data, self._device.upload
        values, singular_vectors, projected = self._factors
        inverses = 1 / (values[:, None] ** 2 + alphas)
        solutions = (values[:, None] * projected)[:, :, None] * inverses[:, None]
        solutions, inverses = upload(solutions.reshape(len(values), -1)), upload(inverses)
        basis = upload(singular_vectors.rows)
        for rows, block in data.blocks(2 * data.features + 4 * solutions.shape[1]):
            rotated = block[:, : data.features] @ basis.T
            fitted = (rotated @ solutions).reshape(len(block), data.targets, -1)
            intercept_part = self._intercept_leverages(rows)[:, None]
            denominators = 1 - (rotated * rotated) @ inverses - intercept_part
            yield rows, (block[:, data.features :, None] - fitted) / denominators[:, None]

    def coefficients(self, alphas: HostArray) -> HostArray:
        """Return a row of coefficients for each target, fitted with its own alpha."""
        values = self._factors.values[:, None]
        return self._factors.coefficients(values / (values**2 + alphas))


class WideLeaveOneOut(LeaveOneOut):
    """The errors from the kernel matrix, where 1 less a leverage would lose its digits."""

    def _decompose(self) -> None:
        xp, self._operator = self._device.xp, CenteredOperator(self._data)
        kernel = self._operator.kernel_matrix()
        intercept_direction = self._intercept_leverages(slice(0, len(kernel))) ** 0.5
        # Centring leaves the intercept's direction no eigenvalue. Given one, it cancels exactly.
        self._intercept_eigenvalue = float(self._device.download(xp.trace(kernel))) / len(kernel)
        values, self._vectors = self._device.linalg.eigh(
            kernel + self._intercept_eigenvalue * xp.outer(intercept_direction, intercept_direction)
        )
        self._values = xp.maximum(values, 0)[:, None]
        self._projected = self._vectors.T @ self._operator.targets.T

    def errors(self, alphas: HostArray) -> Iterator[tuple[slice, DeviceArray]]:
        data, device_alphas = self._data, self._device.upload(alphas)
        inverses = 1 / (self._values + device_alphas)
        solutions = (self._projected[:, :, None] * inverses[:, None]).reshape(data.rows, -1)
        shifted_eigenvalue = self._intercept_eigenvalue + device_alphas
        for rows in row_blocks(data.rows, 8 * (data.rows + 2 * solutions.shape[1])):
            vectors = self._vectors[rows]
            intercept_part = self._intercept_leverages(rows)[:, None] / shifted_eigenvalue
            diagonal = (vectors * vectors) @ inverses - intercept_part
            shape = len(vectors), data.targets, -1
            yield rows, (vectors @ solutions).reshape(shape) / diagonal[:, None]

    def coefficients(self, alphas: HostArray) -> HostArray:
        duals = self._vectors @ (self._projected / (self._values + self._device.upload(alphas)))
        return np.stack([self._operator.rmatvec(dual)[0] for dual in duals.T.copy()])
