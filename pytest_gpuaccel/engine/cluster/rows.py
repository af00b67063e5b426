"""Selecting rows of a matrix on the device."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix


def take_rows(X: Matrix, rows: DeviceArray) -> Matrix:
    """Return a copy of the rows with those indices, at least one. Sparse rows stay sparse."""
    if not isinstance(X, CsrMatrix):
        return X[rows]
    device, xp = X.device, X.device.xp
    sizes = device.download(X.indptr[rows + 1] - X.indptr[rows])
    indptr, entries = device.upload(np.append(0, sizes.cumsum())), xp.arange(int(sizes.sum()))
    entries += (X.indptr[rows] - indptr[:-1])[xp.searchsorted(indptr[1:], entries, side="right")]
    shape = len(rows), X.shape[1]
    return CsrMatrix(device, X.values[entries], X.indices[entries], indptr, shape, int(sizes.max()))
