"""A sparse matrix's values in their stored order, for results that keep its structure."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pytest_gpuaccel.backends.cupy.numerics import structure
from pytest_gpuaccel.device.interface import Device, DeviceArray, HostArray


@dataclass(frozen=True, eq=False)
class Entries:
    device: Device
    values: DeviceArray
    # Of the rows of CSR, or the columns of CSC.
    starts: DeviceArray
    # SciPy's CSR or CSC, whose indices travel only where they are asked for.
    matrix: Any

    @classmethod
    def upload(cls, device: Device, matrix: Any) -> Entries:
        starts = structure.upload_starts(device, matrix if matrix.format == "csr" else matrix.T)
        return cls(device, device.upload(matrix.data[: matrix.nnz]), starts, matrix)

    @cached_property
    def columns(self) -> DeviceArray:
        if self.matrix.format == "csr":
            return structure.upload_columns(self.device, self.matrix, self.starts)[0]
        return structure.owners(self.device, self.starts, self.values.size)

    def as_csc(self) -> Entries:
        """As SciPy converts, which keeps repeated entries. Only `values` has the values."""
        if self.matrix.format == "csc":
            return self
        device, given = self.device, self.matrix
        order, rows, starts = structure.transposed(
            device, self.columns, self.starts, given.shape[1]
        )
        matrix = type(given.T)(given.shape, dtype=self.values.dtype)
        matrix.data = np.empty(self.values.size, self.values.dtype)
        matrix.indices, matrix.indptr = (
            device.download(each).astype(given.indices.dtype, copy=False) for each in (rows, starts)
        )
        return Entries(device, self.values[order], starts, matrix)

    def holding(self, values: HostArray) -> Any:
        """A new matrix with these values in place of its own."""
        matrix = self.matrix
        copy = type(matrix)(matrix.shape, dtype=values.dtype)
        copy.data, copy.indptr = values, matrix.indptr.copy()
        copy.indices = matrix.indices[: len(values)].copy()
        return copy


def index_dtype(*sizes: int) -> type:
    return np.int32 if max(sizes) <= np.iinfo(np.int32).max else np.int64


def compressed(device: Device, kept: DeviceArray, *tables: DeviceArray) -> list[HostArray]:
    """What each table holds where `kept` is true, row after row; and then where the rows start."""
    starts = device.download(device.xp.cumsum(kept.sum(axis=1)))
    return [*(device.download(table[kept]) for table in tables), np.append(0, starts)]
