"""Ridge's errors on each row when fitted to all the others, for many penalties at once."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.linear_model.iterative import Operator
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.centered import CenteredData


class LeaveOneOut:
    """For data with more rows than columns, from the singular values."""

    def __init__(self, data: CenteredData, *, has_intercept: bool) -> None:
        self._data, self._device = data, data.device
        weights = data.device.xp.ones(data.rows) if data.weights is None else data.weights
        # The part of each row's leverage that is the intercept's.
        self._shares = weights / weights.sum() * has_intercept
        self._decompose()

    def _decompose(self) -> None:
        self._factors = self._data.factors()

    def errors(self, alphas: HostArray) -> Iterator[tuple[slice, DeviceArray]]:
        """Some rows at a time: errors[row][target][alpha], times the root of the row's weight."""
        data, upload = self._data, self._device.upload
        values, directions, projected = self._factors
        inverses = 1 / (values[:, None] ** 2 + alphas)
        amounts = (values[:, None] * projected)[:, :, None] * inverses[:, None]
        amounts, inverses = upload(amounts.reshape(len(values), -1)), upload(inverses)
        basis = upload(directions.rows)
        for rows, block in data.blocks(2 * data.features + 4 * amounts.shape[1]):
            turned = block[:, : data.features] @ basis.T
            fitted = (turned @ amounts).reshape(len(block), data.targets, -1)
            free = 1 - (turned * turned) @ inverses - self._shares[rows, None]
            yield rows, (block[:, data.features :, None] - fitted) / free[:, None]

    def coefficients(self, alphas: HostArray) -> HostArray:
        """One row a target, each with its own alpha."""
        values = self._factors.values[:, None]
        return self._factors.coefficients(values / (values**2 + alphas))


class WideLeaveOneOut(LeaveOneOut):
    """From the rows' products with each other, where 1 less a leverage would lose its digits."""

    def _decompose(self) -> None:
        xp, self._operator = self._device.xp, Operator(self._data)
        kernel, roots = self._operator.row_products(), self._shares**0.5
        # Centring leaves the intercept's direction no eigenvalue. Given one, it cancels exactly.
        self._lift = float(self._device.download(xp.trace(kernel))) / len(kernel)
        values, self._vectors = self._device.linalg.eigh(
            kernel + self._lift * xp.outer(roots, roots)
        )
        self._values = xp.maximum(values, 0)[:, None]
        self._projected = self._vectors.T @ self._operator.targets.T

    def errors(self, alphas: HostArray) -> Iterator[tuple[slice, DeviceArray]]:
        data, on_device = self._data, self._device.upload(alphas)
        inverses = 1 / (self._values + on_device)
        amounts = (self._projected[:, :, None] * inverses[:, None]).reshape(data.rows, -1)
        for rows in row_blocks(data.rows, 8 * (data.rows + 2 * amounts.shape[1])):
            vectors = self._vectors[rows]
            free = (vectors * vectors) @ inverses - self._shares[rows, None] / (
                self._lift + on_device
            )
            yield rows, (vectors @ amounts).reshape(len(vectors), data.targets, -1) / free[:, None]

    def coefficients(self, alphas: HostArray) -> HostArray:
        duals = self._vectors @ (self._projected / (self._values + self._device.upload(alphas)))
        return np.stack([self._operator.transposed_times(dual)[0] for dual in duals.T.copy()])
