"""`X @ components.T`, where either matrix can be dense or sparse."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import WARP_SIZE, Kernel
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import (
    CsrMatrix,
    Matrix,
    dense_within_budget,
    matrix_view,
    without_cache,
)

_MULTIPLY_SPARSE_ROWS = Kernel.for_module(__file__, "multiply_sparse_rows")

# Beside cuBLAS, a stored component costs about so many dense ones.
_COMPONENT_COST = 200
# A warp's steps along one sparse row, so that a very long one does not make a long launch.
_STEPS_PER_LAUNCH = 1 << 16


def prepared(device: Device, components: Matrix, *, for_sparse_rows: bool) -> Matrix:
    """Return the components as `project` takes them: transposed for sparse rows."""
    if not for_sparse_rows:
        return dense_within_budget(components, _COMPONENT_COST)
    if isinstance(components, CsrMatrix):
        return without_cache(components.T)
    return device.xp.ascontiguousarray(components.T, np.float64)


def project(device: Device, X: Matrix, components: Matrix) -> DeviceArray:
    """Return the dense product, in the dtype of `X`, given the `prepared` components."""
    if isinstance(X, CsrMatrix):
        if isinstance(components, CsrMatrix):
            return _sparse_by_sparse(X, components)
        product = device.xp.empty((len(X), components.shape[1]), X.dtype)
        for rows in row_blocks(len(X), 8 * product.shape[1]):
            product[rows] = X[rows] @ components
        return product
    if not isinstance(components, CsrMatrix):
        return X @ components.T
    product = device.xp.empty((len(X), len(components)), X.dtype)
    for rows in row_blocks(len(X), 8 * sum(components.shape), beside=X.nbytes):
        product[rows] = (components @ X[rows].T).T
    return product


def project_to_csr(X: CsrMatrix, components: CsrMatrix) -> CsrMatrix:
    """As `project`, with only the entries that are not zero."""
    xp, width = X.device.xp, components.shape[1]
    values, indices, sizes = map(xp.concatenate, zip(*_stored_blocks(X, components), strict=True))
    indptr = xp.zeros(len(X) + 1, np.int64)
    indptr[1:] = xp.cumsum(sizes)
    return CsrMatrix(X.device, values, indices, indptr, (len(X), width), width)


def _stored_blocks(
    X: CsrMatrix, components: CsrMatrix
) -> Iterator[tuple[DeviceArray, DeviceArray, DeviceArray]]:
    """Yield the values, their columns and the rows' sizes, from a dense block at a time."""
    xp, width = X.device.xp, components.shape[1]
    for rows in row_blocks(len(X), 16 * width):
        block = _sparse_by_sparse(X[rows], components).ravel()
        places = xp.flatnonzero(block)
        starts = xp.searchsorted(places, xp.arange(0, len(block) + 1, width))
        yield block[places], (places % width).astype(np.int32), starts[1:] - starts[:-1]


def _sparse_by_sparse(X: CsrMatrix, right: CsrMatrix) -> DeviceArray:
    product = X.device.xp.zeros((len(X), right.shape[1]), X.dtype)
    step = max(_STEPS_PER_LAUNCH // (right.longest_row // WARP_SIZE + 1), 1)
    for first in range(0, X.longest_row, step):
        arguments = matrix_view(X), len(X), matrix_view(right), first, first + step, product
        X.device.launch(_MULTIPLY_SPARSE_ROWS, X.dtype, len(X) * WARP_SIZE, *arguments)
    return product
