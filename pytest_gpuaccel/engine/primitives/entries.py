"""A sparse matrix's values in their stored order, for results that keep its structure."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives import csr_structure


@dataclass(frozen=True, eq=False)
class SparseEntries:
    device: Device
    values: DeviceArray
    # Of the rows of CSR, or the columns of CSC.
    indptr: DeviceArray
    # SciPy's CSR or CSC, whose indices travel only where they are asked for.
    matrix: Any

    @classmethod
    def upload(cls, device: Device, matrix: Any) -> SparseEntries:
        indptr = csr_structure.upload_indptr(device, matrix if matrix.format == "csr" else matrix.T)
        return cls(device, device.upload(matrix.data[: matrix.nnz]), indptr, matrix)

    @cached_property
    def columns(self) -> DeviceArray:
        if self.matrix.format == "csr":
            return csr_structure.upload_indices(self.device, self.matrix, self.indptr)[0]
        return csr_structure.row_of_each_value(self.device, self.indptr, self.values.size)

    def as_csc(self) -> SparseEntries:
        """As SciPy converts, which keeps repeated entries. Only `values` has the values."""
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

    def holding(self, values: HostArray) -> Any:
        """A new matrix with these values in place of its own."""
        matrix = self.matrix
        copy = type(matrix)(matrix.shape, dtype=values.dtype)
        copy.data, copy.indptr = values, matrix.indptr.copy()
        copy.indices = matrix.indices[: len(values)].copy()
        return copy


def index_dtype(*sizes: int) -> type:
    return np.int32 if max(sizes) <= np.iinfo(np.int32).max else np.int64


def compress_rows(device: Device, kept: DeviceArray, *tables: DeviceArray) -> list[HostArray]:
    """What each table holds where `kept` is true, row after row; and then where the rows start."""
    indptr = device.download(device.xp.cumsum(kept.sum(axis=1)))
    return [*(device.download(table[kept]) for table in tables), np.append(0, indptr)]
