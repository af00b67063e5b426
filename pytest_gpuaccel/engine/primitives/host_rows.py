"""Cutting arrays, frames and sparse matrices on the host into blocks, and joining the results."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.engine.primitives import csr_structure

# A value and its index, and as much again for sorting or transposing them.
_BYTES_PER_ENTRY = 24


def device_bytes(X: Any) -> int:
    """Estimate what it takes on the device, as float64."""
    if sparse.issparse(X):
        return int(X.nnz) * _BYTES_PER_ENTRY + 8 * int(X.shape[0])
    return 8 * math.prod(X.shape)


def as_csr(X: Any) -> Any:
    """Return a sparse matrix as CSR, whose `indptr` is safe to cut by."""
    if X.format in ("csr", "csc"):
        csr_structure.check_indptr(X if X.format == "csr" else X.T)
    return X.tocsr()


def split(X: Any, nbytes: int, block_bytes: int) -> list[slice]:
    """Return slices of rows that take about `block_bytes` each, if all take `nbytes`."""
    n_rows = int(X.shape[0])
    if sparse.issparse(X):
        row_bytes = max(nbytes - int(X.nnz) * _BYTES_PER_ENTRY, 0) // n_rows
        ends = X.indptr[1:] * np.int64(_BYTES_PER_ENTRY) + np.arange(1, n_rows + 1) * row_bytes
        starts = np.searchsorted(ends, np.arange(0, ends[-1] + 1, max(block_bytes, 1)))
        bounds = np.unique(np.append(starts, n_rows)).tolist()
    else:
        bounds = [*range(0, n_rows, max(block_bytes * n_rows // max(nbytes, 1), 1)), n_rows]
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def take(X: Any, rows: slice) -> Any:
    """Return those rows of an array, a frame or a CSR matrix, without copying the values."""
    if sparse.issparse(X):
        indptr = X.indptr[rows.start : rows.stop + 1]
        return _entries(X, indptr, (len(indptr) - 1, X.shape[1]))
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def stored_blocks(X: Any, block_bytes: int) -> Iterator[Any]:
    """Yield matrices that hold its entries in their stored order, each in its own column."""
    if X.format == "csr":
        yield from (take(X, rows) for rows in split(as_csr(X), device_bytes(X), block_bytes))
        return
    csr_structure.check_indptr(X.T)
    step = max(block_bytes // _BYTES_PER_ENTRY, 1)
    for start in range(0, max(X.nnz, 1), step):
        yield _entries(X, X.indptr.clip(start, min(start + step, X.nnz)), X.shape)


def join(parts: Sequence[Any]) -> Any:
    """Stack arrays or sparse matrices by rows, or tuples of them member by member."""
    first = parts[0]
    if isinstance(first, tuple):
        return tuple(map(join, zip(*parts, strict=True)))
    if sparse.issparse(first):
        # Any other format would go through COO, which sorts and sums the entries.
        stacked = sparse.vstack([part.tocsr() for part in parts], format="csr")
        return type(first)(stacked.asformat(first.format))
    return np.concatenate(parts)


def _entries(X: Any, indptr: Any, shape: tuple[int, int]) -> Any:
    """SciPy's constructor would copy such small views of large arrays."""
    part, stored = type(X)(shape, dtype=X.dtype), slice(indptr[0], indptr[-1])
    part.data, part.indices, part.indptr = X.data[stored], X.indices[stored], indptr - indptr[0]
    return part
