"""Least squares by products alone. The host keeps no vector with more entries than columns."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, dense_block

_EPSILON = float(np.finfo(np.float64).eps)
# SciPy's default, past which LSQR gives up.
_MAX_CONDITION = 1e8


class Operator:
    """Centred, weighted data in float64. A sparse matrix is centred inside each product."""

    def __init__(self, data: CenteredData) -> None:
        self._device = device = data.device
        self.rows, self.features = data.rows, data.features
        X, Y = data.parts
        self.roots = device.xp.ones(self.rows) if data.weights is None else data.weights**0.5
        self.targets = (Y - device.upload(data.means[1])).T * self.roots
        # Products with it still need `device_mean` taken off, and `roots` applied.
        self.matrix, self._mean = X, data.means[0]
        if not isinstance(X, CsrMatrix):
            self.matrix, self._mean = X - device.upload(self._mean), np.zeros(self.features)

    @cached_property
    def device_mean(self) -> DeviceArray:
        return self._device.upload(self._mean)

    def times(self, vector: HostArray) -> DeviceArray:
        return (self.matrix @ self._device.upload(vector) - float(self._mean @ vector)) * self.roots

    def on_device(self, vector: DeviceArray) -> DeviceArray:
        """As `times`, with no wait for the device."""
        return (self.matrix @ vector - self.device_mean @ vector) * self.roots

    def transposed_on_device(self, vector: DeviceArray) -> DeviceArray:
        return self.matrix.T @ (vector * self.roots) - self.device_mean * (vector @ self.roots)

    def row_products(self) -> DeviceArray:
        """The matrix times its transpose."""
        X, products = self.matrix, self._device.xp.empty((self.rows, self.rows))
        for rows in row_blocks(self.rows, 16 * self.features):
            products[rows] = (X @ dense_block(X, rows).T).T
        offsets = X @ self.device_mean - float(self._mean @ self._mean) / 2
        products -= offsets + offsets[:, None]
        products *= self.roots * self.roots[:, None]
        return products

    def transposed_times(self, vector: DeviceArray) -> tuple[HostArray, float]:
        """With the vector's length, which travels with it."""
        parts = (
            self.matrix.T @ (vector * self.roots),
            vector[None] @ self.roots,
            vector[None] @ vector,
        )
        found = self._device.download(self._device.xp.concatenate(parts))
        return found[:-2] - self._mean * found[-2], math.sqrt(found[-1])

    def by_conjugate_gradients(
        self, target: DeviceArray, alpha: float, tolerance: float, most_steps: int | None
    ) -> HostArray:
        """Ridge, by the steps that scikit-learn's `sparse_cg` takes."""
        upload, download = self._device.upload, self._device.download
        if self.features <= self.rows:
            return conjugate_gradients(
                lambda v: self.transposed_times(self.times(v))[0] + alpha * v,
                self.transposed_times(target)[0],
                tolerance,
                most_steps or 10 * self.features,
            )
        dual = conjugate_gradients(
            lambda u: download(self.times(self.transposed_times(upload(u))[0])) + alpha * u,
            download(target),
            tolerance,
            10 * self.rows,
        )
        return self.transposed_times(upload(dual))[0]

    def by_lsqr(
        self, target: DeviceArray, alpha: float, tolerance: float, most_steps: int
    ) -> tuple[HostArray, int]:
        """Paige and Saunders' method, with their stopping rules. Also gives its steps."""
        tolerance, damping = max(tolerance, _EPSILON / 2), math.sqrt(alpha)
        solution = np.zeros(self.features)
        right, target_length = self.transposed_times(target)
        if not right.any():
            return solution, 0
        left = target / target_length
        diagonal, right = _normalised(right / target_length)
        direction, pivot, residual = right, diagonal, target_length
        norm_squared = damped_squared = inverse_squared = 0.0
        for step in range(1, most_steps + 1):
            # One more step of bidiagonalisation.
            left = self.times(right) - diagonal * left
            image, below = self.transposed_times(left)
            norm_squared += diagonal**2 + below**2 + alpha
            if below:
                left /= below
                diagonal, right = _normalised(image / below - below * right)
            # One rotation removes the damping, and another the entry below the diagonal.
            damped = math.hypot(pivot, damping)
            damped_squared += (damping / damped * residual) ** 2
            residual *= pivot / damped
            rotated = math.hypot(damped, below)
            cosine, sine = damped / rotated, below / rotated
            amount, residual, pivot = cosine * residual, sine * residual, -cosine * diagonal
            solution += amount / rotated * direction
            inverse_squared += direction @ direction / rotated**2
            direction = right - sine * diagonal / rotated * direction

            norm, error = math.sqrt(norm_squared), math.sqrt(residual**2 + damped_squared)
            if (
                error <= tolerance * (target_length + norm * np.linalg.norm(solution))
                or abs(diagonal * sine * amount) <= tolerance * norm * error
                or norm * math.sqrt(inverse_squared) >= _MAX_CONDITION
            ):
                return solution, step
        return solution, most_steps


def conjugate_gradients(
    times: Callable[[HostArray], HostArray],
    side: HostArray,
    tolerance: float,
    most_steps: int,
    diagonal: HostArray | float = 1.0,
) -> HostArray:
    """Solve a positive system, preconditioned by `diagonal`, to a share of its first residual."""
    solution, residual = np.zeros_like(side), side.copy()
    direction = residual / diagonal
    size = residual @ direction
    enough = max(tolerance, _EPSILON) ** 2 * size
    for _ in range(most_steps):
        if size < enough or not size:
            break
        image = times(direction)
        if (curvature := direction @ image) <= 0:
            break
        solution += size / curvature * direction
        residual -= size / curvature * image
        earlier, size = size, residual @ (residual / diagonal)
        direction = residual / diagonal + size / earlier * direction
    return solution


def _normalised(vector: HostArray) -> tuple[float, HostArray]:
    length = float(np.linalg.norm(vector))
    return length, vector / (length or 1)
