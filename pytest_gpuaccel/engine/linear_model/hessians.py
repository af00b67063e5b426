"""Hessians of linear models. Parameters are a row for each score, with any intercept last."""

from __future__ import annotations

from typing import Protocol

import numpy as np
from scipy import linalg

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.linear_model.iterative import conjugate_gradients
from pytest_gpuaccel.engine.linear_model.log_loss import LogLoss
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import (
    CsrMatrix,
    Matrix,
    dense_block,
    scores_by_sample,
    sums_over_samples,
)

# The most parameters whose Hessian is formed whole, for the host to factor.
WHOLE_HESSIAN_LIMIT = 768
_MAX_PRODUCTS = 250


class Hessian(Protocol):
    """Over flattened parameters."""

    diagonal: HostArray
    is_whole: bool

    def times(self, vector: HostArray) -> HostArray: ...

    def solve(self, free: HostArray, added: HostArray, side: HostArray, slack: float) -> HostArray:
        """On the `free` parameters, with `added` on the diagonal; `slack` is the error allowed."""


def hessian_at(loss: LogLoss, parameters: HostArray) -> Hessian:
    device, xp = loss.device, loss.device.xp
    scores = _scores(device, loss.X, parameters)
    shares = (1.0 if loss.weights is None else loss.weights) / loss.total_weight
    if len(scores) == 1:
        odds = xp.exp(-abs(scores))  # of the less likely class, which keeps its digits
        chances = odds / (1 + odds)
    else:
        chances = xp.exp(scores - scores.max(axis=0))
        chances /= chances.sum(axis=0)
    weighted = chances * shares
    variances = weighted * (1 - chances)
    return _ByProducts(device, loss.X, parameters.shape, variances, chances, weighted).formed()


def hessian_of_rows(device: Device, X: Matrix, curvatures: DeviceArray) -> Hessian:
    """Of any loss of one score with no intercept, from its curvature at each row."""
    return _ByProducts(device, X, (1, X.shape[1]), curvatures).formed()


def _scores(device: Device, X: Matrix, parameters: HostArray) -> DeviceArray:
    on_device, columns = device.upload(parameters), X.shape[1]
    scores = scores_by_sample(device, X, on_device[:, :columns])
    return scores + on_device[:, columns:] if parameters.shape[1] > columns else scores


def _by_conjugate_gradients(
    hessian: Hessian, free: HostArray, added: HostArray, side: HostArray, slack: float
) -> HostArray:
    def times(part: HostArray) -> HostArray:
        vector = np.zeros(len(free))
        vector[free] = part
        return (hessian.times(vector) + added * vector)[free]

    return conjugate_gradients(times, side, slack, _MAX_PRODUCTS, (hessian.diagonal + added)[free])


class Part:
    """Of another Hessian, over the parameters numbered in `kept`."""

    is_whole = False

    def __init__(self, hessian: Hessian, kept: HostArray) -> None:
        self._hessian, self._kept = hessian, kept
        self.diagonal = hessian.diagonal[kept]
        self._padded = np.zeros(len(hessian.diagonal))

    def times(self, vector: HostArray) -> HostArray:
        self._padded[self._kept] = vector
        return self._hessian.times(self._padded)[self._kept]

    def solve(self, free: HostArray, added: HostArray, side: HostArray, slack: float) -> HostArray:
        return _by_conjugate_gradients(self, free, added, side, slack)


class _Whole:
    is_whole = True

    def __init__(self, matrix: HostArray) -> None:
        self._matrix = matrix
        self.diagonal = np.maximum(matrix.diagonal(), 0)

    def times(self, vector: HostArray) -> HostArray:
        return self._matrix @ vector

    def solve(self, free: HostArray, added: HostArray, side: HostArray, slack: float) -> HostArray:
        system = self._matrix[np.ix_(free, free)] + np.diag(added[free])
        try:
            return linalg.cho_solve(linalg.cho_factor(system, check_finite=False), side)
        except linalg.LinAlgError:  # rounding has left it just short of positive
            scale = self.diagonal[free] + added[free]
            return conjugate_gradients(system.dot, side, slack, _MAX_PRODUCTS, scale)


class _ByProducts:
    is_whole = False

    def __init__(
        self,
        device: Device,
        X: Matrix,
        shape: tuple[int, ...],
        variances: DeviceArray,
        chances: DeviceArray | None = None,
        weighted: DeviceArray | None = None,
    ) -> None:
        self._device, self._X, self._shape = device, X, shape
        self._variances, self._chances, self._weighted = variances, chances, weighted
        self._has_one_score = shape[0] == 1

    def formed(self) -> Hessian:
        if self._shape[0] * self._shape[1] <= WHOLE_HESSIAN_LIMIT:
            return _Whole(self._whole())
        squares = self._X.squared_by_column() if isinstance(self._X, CsrMatrix) else None
        self.diagonal = self._sums(self._variances, squares or self._X * self._X)
        return self

    def times(self, vector: HostArray) -> HostArray:
        moves = _scores(self._device, self._X, vector.reshape(self._shape))
        if self._has_one_score:
            return self._sums(self._variances * moves, self._X)
        return self._sums(self._weighted * (moves - (self._chances * moves).sum(axis=0)), self._X)

    def solve(self, free: HostArray, added: HostArray, side: HostArray, slack: float) -> HostArray:
        return _by_conjugate_gradients(self, free, added, side, slack)

    def _whole(self) -> HostArray:
        xp, (scores, width) = self._device.xp, self._shape
        within, across = xp.zeros((scores * width, width)), xp.zeros((scores * width,) * 2)
        for rows in row_blocks(len(self._X), 32 * scores * width):
            block = xp.ones((rows.stop - rows.start, width))
            block[:, : self._X.shape[1]] = dense_block(self._X, rows)

            def spread(
                factors: DeviceArray, rows: slice = rows, block: DeviceArray = block
            ) -> DeviceArray:
                return (factors[:, rows].T[:, :, None] * block[:, None]).reshape(len(block), -1)

            within += spread(self._variances).T @ block
            if not self._has_one_score:
                across -= spread(self._weighted).T @ spread(self._chances)
        matrix, own_blocks = self._device.download(across), self._device.download(within)
        for first in range(0, scores * width, width):
            own = slice(first, first + width)
            matrix[own, own] = own_blocks[own]
        return matrix

    def _sums(self, amounts: DeviceArray, X: Matrix) -> HostArray:
        both = sums_over_samples(X, amounts), amounts.sum(axis=1, keepdims=True)
        sums = self._device.download(self._device.xp.concatenate(both, axis=1))
        return sums[:, : self._shape[1]].ravel()
