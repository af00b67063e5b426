"""The matrix of documents by terms, on the device: counting, weighing and returning it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.primitives import csr_structure
from pytest_gpuaccel.engine.primitives.csr_structure import offsets_of
from pytest_gpuaccel.engine.primitives.entries import index_dtype

_WEIGH_TERMS = Kernel.for_module(__file__, "weigh_terms")
# As the kernel numbers them.
_NORMS = (None, "l1", "l2")
_COLUMN_BITS = 31


class Counts(NamedTuple):
    """A CSR matrix, whose rows need not be sorted."""

    values: DeviceArray
    # In int32.
    indices: DeviceArray
    # In int64.
    indptr: DeviceArray

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    def astype(self, dtype: DTypeLike) -> Counts:
        """Convert the values."""
        return self._replace(values=self.values.astype(dtype, copy=False))


def count(
    device: Device,
    rows: DeviceArray,
    n_rows: int,
    columns: DeviceArray,
    is_negative: DeviceArray | None = None,
) -> Counts:
    """Add 1 to a cell for each term, or -1. The rows are sorted, and keep any sum of zero."""
    xp, size = device.xp, len(rows)
    if not size:
        return Counts(xp.empty(0, np.int64), xp.empty(0, np.int32), xp.zeros(n_rows + 1, np.int64))
    cells = rows * (1 << _COLUMN_BITS) + columns
    if is_negative is None:
        cells.sort()
    else:
        cells = cells * 2 + is_negative
        cells.sort()
        cells, negatives = cells >> 1, offsets_of(device, cells & 1)
    is_bound = xp.ones(size + 1, bool)
    is_bound[1:-1] = cells[1:] != cells[:-1]
    bounds = xp.flatnonzero(is_bound)
    sums = bounds if is_negative is None else bounds - negatives[bounds] * 2
    cells = cells[bounds[:-1]]
    indptr = xp.searchsorted(cells, xp.arange(n_rows + 1) * (1 << _COLUMN_BITS))
    indices = (cells & ((1 << _COLUMN_BITS) - 1)).astype(np.int32)
    return Counts(sums[1:] - sums[:-1], indices, indptr)


def stack(job: Job[Any], batches: Iterable[Counts]) -> Counts:
    """Join the batches' rows, and apply the model's `binary`."""
    xp, size = job.device.xp, 0
    values, indices, indptr = [], [], [xp.zeros(1, np.int64)]
    for batch in batches:
        values.append(batch.values)
        indices.append(batch.indices)
        indptr.append(batch.indptr[1:] + size)
        size += len(batch.values)
    if not values:
        return Counts(xp.empty(0, np.int64), xp.empty(0, np.int32), indptr[0])
    joined = xp.ones(size, np.int64) if job.model.binary else xp.concatenate(values)
    return Counts(joined, xp.concatenate(indices), xp.concatenate(indptr))


def renumber(device: Device, X: Counts, columns: HostArray) -> Counts:
    """Give each column a new number, or drop it for -1. The entries keep their order."""
    indices = device.upload(columns.astype(np.int32))[X.indices]
    if columns.min() >= 0:
        return X._replace(indices=indices)
    kept = device.xp.flatnonzero(indices >= 0)
    return Counts(X.values[kept], indices[kept], device.xp.searchsorted(kept, X.indptr))


def sort_rows(device: Device, X: Counts) -> Counts:
    """Put each row's entries in the order of their columns."""
    if not len(X.values):
        return X
    rows = csr_structure.row_of_each_value(device, X.indptr, len(X.values))
    order = device.xp.argsort(rows * (1 << _COLUMN_BITS) + X.indices)
    return Counts(X.values[order], X.indices[order], X.indptr)


def weigh(job: Job[Any], X: Counts, weights: HostArray | None, norm: str | None) -> None:
    """Multiply columns of floats by any weights, and bring each row to a norm of 1, in place."""
    on_device = None if weights is None else job.put_fitted("idf", weights)
    arguments = *X, X.n_rows, on_device, _NORMS.index(norm)
    job.device.launch(_WEIGH_TERMS, X.values.dtype, X.n_rows, *arguments)


def output(job: Job[Any], X: Counts, width: int) -> Any:
    """Return it as SciPy's matrix or array, whichever scikit-learn would give."""
    kind = type(sklearn_private.as_configured_sparse(sparse.csr_matrix((1, 1))))
    dtype = index_dtype(len(X.values))
    return job.output_csr(kind, X.values, X.indices.astype(dtype, copy=False), X.indptr, width)
