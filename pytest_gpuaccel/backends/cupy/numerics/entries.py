"""A sparse matrix's values in their stored order, for results that keep its structure."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pytest_gpuaccel.backends.cupy.numerics.sparse import check_structure
from pytest_gpuaccel.device.interface import Device, DeviceArray, HostArray


@dataclass(frozen=True, eq=False)
class Entries:
    device: Device
    values: DeviceArray
    # SciPy's CSR or CSC, whose structure travels only where it is asked for.
    matrix: Any

    @classmethod
    def upload(cls, device: Device, matrix: Any) -> Entries:
        check_structure(matrix if matrix.format == "csr" else matrix.T)
        return cls(device, device.upload(matrix.data[: matrix.nnz]), matrix)

    @cached_property
    def starts(self) -> DeviceArray:
        """Of the rows of CSR, or the columns of CSC."""
        return self.device.upload(self.matrix.indptr.astype(np.int64, copy=False))

    @cached_property
    def columns(self) -> DeviceArray:
        if self.matrix.format == "csr":
            return self.device.upload(self.matrix.indices[: self.values.size])
        return owners(self.device, self.starts, self.values.size)

    def holding(self, values: HostArray) -> Any:
        """A new matrix with these values in place of its own."""
        matrix = self.matrix
        copy = type(matrix)(matrix.shape, dtype=values.dtype)
        copy.data, copy.indptr = values, matrix.indptr.copy()
        copy.indices = matrix.indices[: len(values)].copy()
        return copy


def owners(device: Device, starts: DeviceArray, size: int) -> DeviceArray:
    """For each of `size` values, the run that it lies in."""
    return device.xp.searchsorted(starts[1:], device.xp.arange(size), side="right")


def index_dtype(*sizes: int) -> type:
    return np.int32 if max(sizes) <= np.iinfo(np.int32).max else np.int64


def compressed(device: Device, kept: DeviceArray, *tables: DeviceArray) -> list[HostArray]:
    """What each table holds where `kept` is true, row after row; and then where the rows start."""
    starts = device.download(device.xp.cumsum(kept.sum(axis=1)))
    return [*(device.download(table[kept]) for table in tables), np.append(0, starts)]
