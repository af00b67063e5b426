"""The beta divergence of W H from X, and the two parts of its gradient.

With Y = W H and powers taken entry by entry, the gradient for W is

    Y^(beta - 1) H' - (X Y^(beta - 2)) H'

and that for H is the same for the transposes. Y is formed only a block at a time, or for sparse X
where that stores a value.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import TypeAlias

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.decomposition.nmf.problem import Factors
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.csr_structure import row_of_each_value
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix

_SAMPLED_PRODUCTS = Kernel.for_module(__file__, "sampled_products")

# scikit-learn's least divisor, in either precision.
EPSILON = float(np.finfo(np.float32).eps)

_Blocks: TypeAlias = Iterator[tuple[slice, DeviceArray]]


class Divergence:
    """That of some factors' product from `X`."""

    def __init__(self, device: Device, X: Matrix, beta: float) -> None:
        self._device, self._X, self._beta = device, X, beta
        # For sparse `X` and for its transpose, the row of each stored value.
        self._rows: dict[CsrMatrix, DeviceArray] = {}

    def error(self, factors: Factors) -> float:
        """Return the root of twice the divergence."""
        with np.errstate(all="ignore"):
            total = self._squares(factors) if self._beta == 2 else 2 * self._total(factors)
        return math.sqrt(max(float(total), 0))

    def negative_part(self, factors: Factors, *, for_H: bool = False) -> DeviceArray:
        """Return that of the gradient for `W` or for `Ht`, without its sign."""
        X, (own, other) = self._X, factors[::-1] if for_H else factors
        if self._beta != 2 and not isinstance(X, CsrMatrix):
            terms = ((rows, self._weighted(X[rows], Y)) for rows, Y in self._blocks(factors))
            return self._times_other(terms, factors, for_H=for_H)
        weighted = X.T if for_H else X
        if self._beta != 2 and isinstance(weighted, CsrMatrix):
            Y = self._sampled(weighted, own, other)
            weighted = replace(weighted, values=self._weighted(weighted.values, Y))
        return (weighted @ other).astype(own.dtype, copy=False)

    def positive_part(self, factors: Factors, *, for_H: bool = False) -> DeviceArray:
        """Return the other part. For Kullback-Leibler, one row stands for all."""
        own, other = factors[::-1] if for_H else factors
        if self._beta == 2:
            return own @ (other.T @ other)
        if self._beta == 1:
            return self._column_sums(other)
        terms = ((rows, self._power(Y, self._beta - 1)) for rows, Y in self._blocks(factors))
        return self._times_other(terms, factors, for_H=for_H)

    def _times_other(self, terms: _Blocks, factors: Factors, *, for_H: bool) -> DeviceArray:
        """Multiply a matrix of the shape of `X` by `Ht`, or its transpose by `W`."""
        if for_H:
            return reduce(operator.add, (block.T @ factors.W[rows] for rows, block in terms))
        return self._device.xp.concatenate([block @ factors.Ht for _, block in terms])

    def _weighted(self, values: DeviceArray, Y: DeviceArray) -> DeviceArray:
        """Return `values * Y ** (beta - 2)`, written over `Y`."""
        xp = self._device.xp
        if self._beta == 1:
            return xp.divide(values, xp.maximum(Y, EPSILON, out=Y), out=Y)
        return xp.multiply(values, self._power(Y, self._beta - 2), out=Y)

    def _power(self, Y: DeviceArray, exponent: float) -> DeviceArray:
        """Raise it in place, kept away from zero for a negative exponent."""
        xp = self._device.xp
        if exponent < 0:
            xp.maximum(Y, EPSILON, out=Y)
        if exponent not in (-1, -2):
            return xp.power(Y, exponent, out=Y)
        xp.divide(1.0, Y, out=Y)
        return Y if exponent == -1 else xp.square(Y, out=Y)

    def _squares(self, factors: Factors) -> DeviceArray:
        X, xp = self._X, self._device.xp
        if isinstance(X, CsrMatrix):
            W, Ht = (each.astype(np.float64, copy=False) for each in factors)
            of_factors = ((W.T @ W) * (Ht.T @ Ht)).sum() - 2 * ((X @ Ht) * W).sum()
            return of_factors + xp.square(X.values, dtype=np.float64).sum()
        total = xp.zeros(())
        for rows, Y in self._blocks(factors):
            Y -= X[rows]
            total += _sum(xp.square(Y, out=Y))
        return total

    def _total(self, factors: Factors) -> DeviceArray:
        """As in scikit-learn, entries of `X` that are nearly zero add only their term in `Y`."""
        X, xp, beta = self._X, self._device.xp, self._beta
        total = xp.zeros(())
        if isinstance(X, CsrMatrix):
            total += self._terms_with_data(X.values, self._sampled(X, *factors))
        else:
            for rows, Y in self._blocks(factors):
                total += self._terms_with_data(X[rows], Y)
        if beta == 0:
            return total - X.shape[0] * X.shape[1]
        if beta == 1:
            of_W, of_H = (self._column_sums(each.astype(np.float64)) for each in factors)
            return total + (of_W * of_H).sum()
        for _, Y in self._blocks(factors):
            total += _sum(xp.power(Y, beta, out=Y)) / beta
        return total

    def _terms_with_data(self, values: DeviceArray, Y: DeviceArray) -> DeviceArray:
        xp, beta = self._device.xp, self._beta
        xp.maximum(Y, EPSILON, out=Y)
        if beta in (0, 1):
            ratios = xp.divide(values, Y, out=Y)
            terms = values * (xp.log(ratios) - 1) if beta else ratios - xp.log(ratios)
        else:
            terms = (values**beta / beta - values * Y ** (beta - 1)) / (beta - 1)
        return _sum(xp.where(values > EPSILON, terms, terms.dtype.type(0)))

    def _column_sums(self, factor: DeviceArray) -> DeviceArray:
        return self._device.xp.ones((1, len(factor)), factor.dtype) @ factor

    def _blocks(self, factors: Factors) -> _Blocks:
        """Yield some rows of their product at a time."""
        W, Ht = factors
        row_bytes = len(Ht) * Ht.itemsize
        for rows in row_blocks(len(W), row_bytes, beside=len(W) * row_bytes):
            yield rows, W[rows] @ Ht.T

    def _sampled(self, X: CsrMatrix, left: DeviceArray, right: DeviceArray) -> DeviceArray:
        """Return `left @ right.T` for each stored value."""
        device, size = self._device, len(X.values)
        products = device.xp.empty(size, left.dtype)
        if size:
            if X not in self._rows:
                self._rows[X] = row_of_each_value(device, X.indptr, size).astype(np.int32)
            arguments = self._rows[X], X.indices, size, left, right, left.shape[1], products
            device.launch(_SAMPLED_PRODUCTS, left.dtype, size, *arguments)
        return products


def _sum(values: DeviceArray) -> DeviceArray:
    """Convert first, since CuPy sums far more slowly into another dtype."""
    return values.astype(np.float64, copy=False).sum()
