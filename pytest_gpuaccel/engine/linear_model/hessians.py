"""Hessians of linear models' losses, for newton.py.

The parameters are a row for each score, with any intercept last, and are flattened. With X given a
column of ones for the intercept, sample weights s that add up to 1, and probabilities p, the log
loss's Hessian has this block for the scores k and l:

    X' diag(s * p[k] * ((k == l) - p[l])) X

A small Hessian is formed whole and factored on the host. A large one exists only as products.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import linalg

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.linear_model.log_loss import LogLoss
from pytest_gpuaccel.engine.primitives import conjugate_gradients
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.softmax import softmax
from pytest_gpuaccel.engine.primitives.sparse import (
    CsrMatrix,
    Matrix,
    dense_block,
    scores_by_sample,
    sums_over_samples,
)
from pytest_gpuaccel.engine.primitives.streamed import PerRow, Streamed, blocks_of, whole

# The most parameters whose Hessian is formed whole, for the host to factor.
WHOLE_HESSIAN_LIMIT = 768
# The most iterations of conjugate gradients.
_MAX_PRODUCTS = 250


class Hessian(Protocol):
    """A Hessian H, whose methods take and return vectors on the host."""

    diagonal: HostArray
    # Whether the host holds the matrix, so that a product needs no pass over the data.
    is_explicit: bool

    def matvec(self, vector: HostArray) -> HostArray:
        """Return `H @ vector`."""

    def solve(self, is_free: HostArray, shift: HostArray, b: HostArray, rtol: float) -> HostArray:
        """Solve `(H + diag(shift)) @ x = b` in the rows and columns where `is_free`."""

        def matvec(free_part: HostArray) -> HostArray:
            vector = np.zeros(len(is_free))
            vector[is_free] = free_part
            return (self.matvec(vector) + shift * vector)[is_free]

        diagonal = (self.diagonal + shift)[is_free]
        return conjugate_gradients.solve(matvec, b, rtol, _MAX_PRODUCTS, diagonal)


def of_log_loss(loss: LogLoss, parameters: HostArray) -> Hessian:
    """Return the log loss's Hessian at these parameters, which are not flattened."""
    if not isinstance(loss.X, Streamed):
        return _of_rows(loss, parameters, loss.X, loss.weights).prepared()
    return _StreamedHessian(loss, parameters).prepared()


def _of_rows(
    loss: LogLoss, parameters: HostArray, X: Matrix, row_weights: PerRow | None
) -> _ImplicitHessian:
    device, xp = loss.device, loss.device.xp
    scores = _scores(device, X, parameters)
    weights = (1.0 if row_weights is None else whole(row_weights)) / loss.total_weight
    if len(scores) == 1:
        odds = xp.exp(-abs(scores))  # of the less likely class, which keeps its digits
        probabilities = odds / (1 + odds)
    else:
        probabilities = softmax(device, scores)
    weighted = probabilities * weights
    curvatures = weighted * (1 - probabilities)
    multinomial = None if len(scores) == 1 else (probabilities, weighted)
    return _ImplicitHessian(device, X, parameters.shape, curvatures, multinomial)


def from_curvatures(device: Device, X: Matrix, curvatures: DeviceArray) -> Hessian:
    """Return `X.T @ diag(curvatures) @ X`, for any loss of one score with no intercept."""
    return _ImplicitHessian(device, X, (1, X.shape[1]), curvatures).prepared()


def _scores(device: Device, X: Matrix, parameters: HostArray) -> DeviceArray:
    on_device, n_features = device.upload(parameters), X.shape[1]
    scores = scores_by_sample(device, X, on_device[:, :n_features])
    return scores + on_device[:, n_features:] if parameters.shape[1] > n_features else scores


class SubHessian(Hessian):
    """The rows and columns of another Hessian that are numbered in `indices`."""

    is_explicit = False

    def __init__(self, hessian: Hessian, indices: HostArray) -> None:
        self._hessian, self._indices = hessian, indices
        self.diagonal = hessian.diagonal[indices]
        self._padded = np.zeros(len(hessian.diagonal))

    def matvec(self, vector: HostArray) -> HostArray:
        self._padded[self._indices] = vector
        return self._hessian.matvec(self._padded)[self._indices]


class _ExplicitHessian(Hessian):
    is_explicit = True

    def __init__(self, matrix: HostArray) -> None:
        self._matrix = matrix
        self.diagonal = np.maximum(matrix.diagonal(), 0)

    def matvec(self, vector: HostArray) -> HostArray:
        return self._matrix @ vector

    def solve(self, is_free: HostArray, shift: HostArray, b: HostArray, rtol: float) -> HostArray:
        system = self._matrix[np.ix_(is_free, is_free)] + np.diag(shift[is_free])
        try:
            return linalg.cho_solve(linalg.cho_factor(system, check_finite=False), b)
        except linalg.LinAlgError:  # rounding has left it just short of positive definite
            diagonal = self.diagonal[is_free] + shift[is_free]
            return conjugate_gradients.solve(system.dot, b, rtol, _MAX_PRODUCTS, diagonal)


class _ImplicitHessian(Hessian):
    """A Hessian as products with the data.

    `curvatures[score][sample]` gives its diagonal blocks. With several scores, `multinomial` has
    the probabilities, without and with the samples' weights, which give the other blocks.
    """

    is_explicit = False

    def __init__(
        self,
        device: Device,
        X: Matrix,
        shape: tuple[int, ...],
        curvatures: DeviceArray,
        multinomial: tuple[DeviceArray, DeviceArray] | None = None,
    ) -> None:
        self._device, self._X, self._shape = device, X, shape
        self._curvatures, self._multinomial = curvatures, multinomial

    def prepared(self) -> Hessian:
        """Return the explicit Hessian if it is small, or else this one with its diagonal set."""
        if self._shape[0] * self._shape[1] <= WHOLE_HESSIAN_LIMIT:
            return _ExplicitHessian(self.to_matrix())
        self.diagonal = self.find_diagonal()
        return self

    def find_diagonal(self) -> HostArray:
        X = self._X
        squares = X.squared_by_column() if isinstance(X, CsrMatrix) else X * X
        return self._sum_over_samples(self._curvatures, squares)

    def matvec(self, vector: HostArray) -> HostArray:
        changes = _scores(self._device, self._X, vector.reshape(self._shape))
        if self._multinomial is None:
            return self._sum_over_samples(self._curvatures * changes, self._X)
        probabilities, weighted = self._multinomial
        factors = weighted * (changes - (probabilities * changes).sum(axis=0))
        return self._sum_over_samples(factors, self._X)

    def to_matrix(self) -> HostArray:
        xp, (n_scores, width) = self._device.xp, self._shape
        size = n_scores * width
        within_scores, across_scores = xp.zeros((size, width)), xp.zeros((size, size))
        for rows in row_blocks(len(self._X), 32 * size):
            block = xp.ones((rows.stop - rows.start, width))
            block[:, : self._X.shape[1]] = dense_block(self._X, rows)
            within_scores += _row_kronecker(self._curvatures[:, rows].T, block).T @ block
            if self._multinomial is not None:
                probabilities, weighted = (each[:, rows].T for each in self._multinomial)
                across_scores -= _row_kronecker(weighted, block).T @ _row_kronecker(
                    probabilities, block
                )
        matrix, diagonal_blocks = map(self._device.download, (across_scores, within_scores))
        for first in range(0, size, width):
            span = slice(first, first + width)
            matrix[span, span] = diagonal_blocks[span]
        return matrix

    def _sum_over_samples(self, factors: DeviceArray, X: Matrix) -> HostArray:
        """Return `factors @ X`, flattened, with X given a column of ones for any intercept."""
        parts = sums_over_samples(X, factors), factors.sum(axis=1, keepdims=True)
        sums = self._device.download(self._device.xp.concatenate(parts, axis=1))
        return sums[:, : self._shape[1]].ravel()


class _StreamedHessian(Hessian):
    """The log loss's Hessian as the sum of its blocks' own. Each use takes one pass."""

    is_explicit = False

    def __init__(self, loss: LogLoss, parameters: HostArray) -> None:
        self._loss, self._parameters = loss, parameters.copy()

    def prepared(self) -> Hessian:
        """As for `_ImplicitHessian`."""
        if self._parameters.size <= WHOLE_HESSIAN_LIMIT:
            return _ExplicitHessian(self._sum(_ImplicitHessian.to_matrix))
        self.diagonal = self._sum(_ImplicitHessian.find_diagonal)
        return self

    def matvec(self, vector: HostArray) -> HostArray:
        return self._sum(lambda hessian: hessian.matvec(vector))

    def _sum(self, find: Callable[[_ImplicitHessian], HostArray]) -> HostArray:
        loss, blocks = self._loss, blocks_of(self._loss.X, self._loss.weights)
        return np.asarray(sum(find(_of_rows(loss, self._parameters, *b[1:])) for b in blocks))


def _row_kronecker(left: DeviceArray, right: DeviceArray) -> DeviceArray:
    """Return the Kronecker product of each row of `left` with the same row of `right`."""
    return (left[:, :, None] * right[:, None]).reshape(len(right), -1)
