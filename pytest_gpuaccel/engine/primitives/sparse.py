"""Sparse matrices on the device. Our own kernels repeat exactly, which cuSPARSE's do not."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import RESIDENT_THREADS, WARP_THREADS, Kernel
from pytest_gpuaccel.engine.primitives import csr_structure
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput

_SPARSE_PRODUCT = Kernel.for_module(__file__, "sparse_product")
_DENSIFY_ROWS = Kernel.for_module(__file__, "densify_rows")

# A whole matrix is made dense only where that takes no more than this, or than twice its own size.
DENSE_BUDGET_BYTES = 256 << 20
# A thread should have about so many of a row's values to add.
_VALUES_PER_THREAD = 16


@dataclass(frozen=True, eq=False)
class CsrMatrix:
    """CSR, with each row's columns ascending and distinct."""

    device: Device
    values: DeviceArray
    indices: DeviceArray
    # A slice of rows has a slice of these, and all the values.
    indptr: DeviceArray
    shape: tuple[int, int]
    longest_row: int

    @classmethod
    def upload(cls, device: Device, matrix: Any) -> CsrMatrix:
        """From SciPy's CSR or CSC, which is left as it is. Whole numbers become float64."""
        if matrix.format == "csc":
            by_column = cls.upload(device, matrix.T)
            by_row = by_column._transposed()
            vars(by_row)["T"] = by_column
            return by_row
        rows, width = map(int, matrix.shape)
        indptr = csr_structure.upload_indptr(device, matrix)
        columns, is_tidy = csr_structure.upload_indices(device, matrix, indptr)
        values = device.upload(matrix.data[: matrix.nnz])
        if not is_tidy:  # as from scikit-learn's text vectorisers
            order = device.xp.argsort(
                csr_structure.row_of_each_value(device, indptr, len(values)) * width + columns
            )
            values, columns = values[order], columns[order]
            if not csr_structure.has_sorted_indices(device, columns, indptr, width):
                # A new matrix, since the flags of the given one may be out of date.
                merged = type(matrix)(
                    (matrix.data, matrix.indices, matrix.indptr), (rows, width), copy=True
                )
                merged.sum_duplicates()
                return cls.upload(device, merged)
        if values.dtype != np.float32:
            values = values.astype(np.float64, copy=False)
        return cls(
            device, values, columns, indptr, (rows, width), int(np.diff(matrix.indptr).max())
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def nbytes(self) -> int:
        return int(self.values.nbytes + self.indices.nbytes + self.indptr.nbytes)

    @cached_property
    def T(self) -> CsrMatrix:
        return self._transposed()

    @cached_property
    def squared_lengths(self) -> DeviceArray:
        return self.squared() @ self.device.xp.ones(self.shape[1])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> CsrMatrix:
        """It can be multiplied and made dense, but not transposed."""
        first, end, _ = rows.indices(len(self))
        return replace(
            self, indptr=self.indptr[first : end + 1], shape=(end - first, self.shape[1])
        )

    def __matmul__(self, right: DeviceArray) -> DeviceArray:
        """In float64."""
        right = self.device.xp.ascontiguousarray(right, np.float64)
        if len(right) != self.shape[1]:
            raise RefusedInput(EDITED_MODEL)
        return self._product(right, None, right.size // len(right)).reshape(-1, *right.shape[1:])

    def sums_by_label(self, labels: DeviceArray, weights: DeviceArray, groups: int) -> DeviceArray:
        """For each row and group, the weighted sum over the columns that bear its label."""
        return self._product(weights, labels, groups)

    def squared(self) -> CsrMatrix:
        return replace(self, values=self.device.xp.square(self.values, dtype=np.float64))

    def squared_by_column(self) -> CsrMatrix:
        """As `squared`, with its transpose made from this one's."""
        squares = self.squared()
        vars(squares)["T"] = self.T.squared()
        return squares

    def astype(self, dtype: DTypeLike, copy: bool = False) -> CsrMatrix:
        return self if dtype == self.dtype else replace(self, values=self.values.astype(dtype))

    def dense(self, chosen: DeviceArray | None = None) -> DeviceArray:
        rows, width = len(self if chosen is None else chosen), self.shape[1]
        dense = self.device.xp.zeros((rows, width), self.dtype)
        arguments = *csr_arrays(self), chosen, rows, width, dense
        self.device.launch(_DENSIFY_ROWS, self.dtype, rows * WARP_THREADS, *arguments)
        return dense

    def _product(self, right: DeviceArray, labels: DeviceArray | None, outputs: int) -> DeviceArray:
        entries = len(self) * outputs
        sharers = max(self.longest_row // _VALUES_PER_THREAD, 1)
        # With many outputs a warp already reads adjacent values of `right`.
        team = 1 if outputs >= WARP_THREADS else threads_per_row_for(sharers)
        lanes = max(min(sharers // team, 4 * RESIDENT_THREADS // (entries * team)), 1)
        out = self.device.xp.empty((lanes, len(self), outputs), np.float64)
        arguments = *csr_arrays(self), len(self), right, labels, outputs, team, lanes, out
        self.device.launch(_SPARSE_PRODUCT, self.dtype, lanes * entries * team, *arguments)
        return out[0] if lanes == 1 else out.sum(axis=0)

    def _transposed(self) -> CsrMatrix:
        rows, width = self.shape
        order, row_of, indptr = csr_structure.transposed(
            self.device, self.indices, self.indptr, width
        )
        longest = int(np.diff(self.device.download(indptr)).max())
        return CsrMatrix(self.device, self.values[order], row_of, indptr, (width, rows), longest)


# What `Job.load` gives.
Matrix: TypeAlias = DeviceArray | CsrMatrix


class MatrixView(NamedTuple):
    """A dense or a sparse matrix as a kernel's argument: the struct in matrix.cuh."""

    values: DeviceArray | None
    indices: DeviceArray | None
    indptr: DeviceArray | None
    width: int


def threads_per_row_for(sharers: int) -> int:
    """How many threads of a warp take one row, where that many could share it: a power of two."""
    return min(1 << max(sharers, 1).bit_length() - 1, WARP_THREADS)


def csr_arrays(X: Matrix) -> tuple[DeviceArray, DeviceArray | None, DeviceArray | None]:
    """Return the values, `indices` and `indptr`. A dense matrix has None for the last two."""
    return (X.values, X.indices, X.indptr) if isinstance(X, CsrMatrix) else (X, None, None)


def matrix_view(X: Matrix | None) -> MatrixView:
    """Describe the matrix for a kernel. With None, all of its pointers are null."""
    return MatrixView(None, None, None, 0) if X is None else MatrixView(*csr_arrays(X), X.shape[1])


def dense_block(X: Matrix, rows: slice) -> DeviceArray:
    return X[rows].dense() if isinstance(X, CsrMatrix) else X[rows]


def dense_within_budget(X: Matrix, value_cost: int) -> Matrix:
    """Where that is quicker, given how many dense values take as long as a stored one."""
    if not isinstance(X, CsrMatrix):
        return X
    cells = X.shape[0] * X.shape[1]
    fits = cells * X.dtype.itemsize <= max(DENSE_BUDGET_BYTES, 2 * X.nbytes)
    return X.dense() if fits and X.values.size * value_cost > cells else X


def scores_by_sample(device: Device, X: Matrix, slopes: DeviceArray) -> DeviceArray:
    """`slopes @ X.T`, in the precision of `slopes`."""
    if isinstance(X, CsrMatrix):
        return device.xp.ascontiguousarray((X @ slopes.T).T, slopes.dtype)
    return slopes @ X.T


def sums_over_samples(X: Matrix, amounts: DeviceArray) -> DeviceArray:
    """`amounts @ X`."""
    return (X.T @ amounts.T).T if isinstance(X, CsrMatrix) else amounts @ X
