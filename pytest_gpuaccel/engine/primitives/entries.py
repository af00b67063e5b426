"""A sparse matrix's values in their stored order, for results that keep its structure."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives import csr_structure
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix


@dataclass(frozen=True, eq=False)
class SparseEntries:
    """The values of a CSR or CSC matrix on the device, unsorted and with any repeated entries."""

    device: Device
    values: DeviceArray
    # Of the rows of CSR, or the columns of CSC.
    indptr: DeviceArray
    # SciPy's matrix, whose indices are uploaded only if they are needed.
    matrix: Any

    @classmethod
    def upload(cls, device: Device, matrix: Any) -> SparseEntries:
        """Upload SciPy's CSR or CSC matrix."""
        indptr = csr_structure.upload_indptr(device, _as_csr(matrix))
        return cls(device, csr_structure.upload_values(device, matrix), indptr, matrix)

    @classmethod
    def from_dense(cls, device: Device, X: DeviceArray) -> SparseEntries:
        """Take the values other than zero. The new CSR matrix's `data` is left to be filled in."""
        xp, is_stored, dtype = device.xp, X != 0, index_dtype(X.size)
        indices = xp.broadcast_to(xp.arange(X.shape[1], dtype=dtype), X.shape)[is_stored]
        (indptr,) = compress_rows(device, is_stored)
        data: HostArray = np.empty(len(indices), X.dtype)
        parts = data, device.download(indices), indptr.astype(dtype, copy=False)
        matrix = sklearn_private.csr(parts, (len(X), X.shape[1]))
        entries = cls(device, X[is_stored], device.upload(indptr.astype(np.int64)), matrix)
        vars(entries)["_indices"] = indices, True
        return entries

    @cached_property
    def columns(self) -> DeviceArray:
        """The column of each value."""
        if self.matrix.format == "csr":
            return self._indices[0]
        return csr_structure.row_of_each_value(self.device, self.indptr, self.values.size)

    @cached_property
    def _indices(self) -> tuple[DeviceArray, bool]:
        return csr_structure.upload_indices(self.device, _as_csr(self.matrix), self.indptr)

    def with_matrix(self, matrix: Any) -> SparseEntries:
        """Return the same upload, attached to an equal copy of its SciPy matrix."""
        entries = replace(self, matrix=matrix)
        vars(entries).update({k: v for k, v in vars(self).items() if k == "_indices"})
        return entries

    def as_csr(self) -> CsrMatrix:
        """Return the matrix with sorted rows. It can share its values with this one."""
        stored = CsrMatrix.from_uploaded(
            self.device, _as_csr(self.matrix), self.values, *self._indices, self.indptr
        )
        return stored if self.matrix.format == "csr" else stored.transposed_with_cache()

    def as_csc(self) -> SparseEntries:
        """Convert as SciPy does, which keeps repeated entries. The new `data` is left empty."""
        if self.matrix.format == "csc":
            return self
        device, given = self.device, self.matrix
        order, rows, indptr = csr_structure.transposed(
            device, self.columns, self.indptr, given.shape[1]
        )
        matrix = type(given.T)(given.shape, dtype=self.values.dtype)
        matrix.data = np.empty(self.values.size, self.values.dtype)
        matrix.indices, matrix.indptr = (
            device.download(each).astype(given.indices.dtype, copy=False) for each in (rows, indptr)
        )
        return SparseEntries(device, self.values[order], indptr, matrix)

    def select(self, kept: DeviceArray) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
        """Return the values, `indices` and `indptr` of the entries at which `kept` is true."""
        indptr = csr_structure.offsets_of(self.device, kept)[self.indptr]
        return self.values[kept], self._indices[0][kept], indptr

    def with_values(self, values: HostArray) -> Any:
        """Return a new SciPy matrix of the same structure, with these values."""
        return with_values(self.matrix, values)


def with_values(matrix: Any, values: HostArray) -> Any:
    """Return a new SciPy matrix with the structure of a CSR or CSC one, and these values."""
    result = type(matrix)(matrix.shape, dtype=values.dtype)
    result.data, result.indptr = values, matrix.indptr.copy()
    result.indices = matrix.indices[: len(values)].copy()
    return result


def index_dtype(*sizes: int) -> type[np.integer[Any]]:
    """Return the dtype that SciPy would choose for indices up to these sizes."""
    return np.int32 if max(sizes) <= np.iinfo(np.int32).max else np.int64


def compress_rows(device: Device, kept: DeviceArray, *tables: DeviceArray) -> list[HostArray]:
    """Return what each table holds where `kept` is true, row after row, and last the `indptr`."""
    ends = device.download(device.xp.cumsum(kept.sum(axis=1)))
    return [*(device.download(table[kept]) for table in tables), np.append([0], ends)]


def _as_csr(matrix: Any) -> Any:
    """A CSC matrix has the arrays of its transpose as CSR."""
    return matrix if matrix.format == "csr" else matrix.T
