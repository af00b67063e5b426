"""Sparse matrices on the device. Our own kernels repeat exactly, which cuSPARSE's do not."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import RESIDENT_THREADS, WARP_SIZE, Kernel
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
    """A CSR matrix on the device, with each row's indices strictly ascending."""

    device: Device
    values: DeviceArray
    indices: DeviceArray
    # A slice of rows has a slice of this, and all the values.
    indptr: DeviceArray
    shape: tuple[int, int]
    longest_row: int

    @classmethod
    def upload(cls, device: Device, matrix: Any) -> CsrMatrix:
        """Upload SciPy's CSR or CSC, which is left as it is. Whole numbers become float64."""
        if matrix.format == "csc":
            return cls.upload(device, matrix.T).transposed_with_cache()
        indptr = csr_structure.upload_indptr(device, matrix)
        indices, is_sorted = csr_structure.upload_indices(device, matrix, indptr)
        values = csr_structure.upload_values(device, matrix)
        return cls.from_uploaded(device, matrix, values, indices, is_sorted, indptr)

    @classmethod
    def from_uploaded(
        cls,
        device: Device,
        matrix: Any,
        values: DeviceArray,
        indices: DeviceArray,
        is_sorted: bool,
        indptr: DeviceArray,
    ) -> CsrMatrix:
        """As `upload`, for a CSR matrix whose arrays are on the device already."""
        n_rows, n_columns = map(int, matrix.shape)
        if not is_sorted:  # as from scikit-learn's text vectorisers
            rows = csr_structure.row_of_each_value(device, indptr, len(values))
            order = device.xp.argsort(rows * n_columns + indices)
            del rows
            values, indices = values[order], indices[order]
            if not csr_structure.has_sorted_indices(device, indices, indptr, n_columns):
                # A new matrix, since the flags of the given one may be out of date.
                parts = matrix.data, matrix.indices, matrix.indptr
                merged = type(matrix)(parts, (n_rows, n_columns), copy=True)
                merged.sum_duplicates()
                return cls.upload(device, merged)
        if values.dtype != np.float32:
            values = values.astype(np.float64, copy=False)
        longest_row = int(np.diff(matrix.indptr).max())
        return cls(device, values, indices, indptr, (n_rows, n_columns), longest_row)

    def transposed_with_cache(self) -> CsrMatrix:
        """Return a new transpose, whose own `T` is this matrix."""
        transpose = self._transposed()
        vars(transpose)["T"] = self
        return transpose

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def nbytes(self) -> int:
        return int(self.values.nbytes + self.indices.nbytes + self.indptr.nbytes)

    @cached_property
    def T(self) -> CsrMatrix:
        """The transpose, which is made once."""
        return self._transposed()

    @cached_property
    def squared_lengths(self) -> DeviceArray:
        """Each row's squared norm."""
        return self.squared() @ self.device.xp.ones(self.shape[1])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> CsrMatrix:
        """Return a slice of rows, which can be multiplied and made dense, but not transposed."""
        first, end, _ = rows.indices(len(self))
        return replace(
            self, indptr=self.indptr[first : end + 1], shape=(end - first, self.shape[1])
        )

    def __matmul__(self, right: DeviceArray) -> DeviceArray:
        """Multiply by a dense matrix or vector, in float64."""
        right = self.device.xp.ascontiguousarray(right, np.float64)
        if len(right) != self.shape[1]:
            raise RefusedInput(EDITED_MODEL)
        return self._product(right, None, right.size // len(right)).reshape(-1, *right.shape[1:])

    def sums_by_label(
        self, labels: DeviceArray, weights: DeviceArray, n_labels: int
    ) -> DeviceArray:
        """Return, for each row and label, the weighted sum over the columns with that label."""
        return self._product(weights, labels, n_labels)

    def squared(self) -> CsrMatrix:
        """Return the squares of the values, in float64."""
        return replace(self, values=self.device.xp.square(self.values, dtype=np.float64))

    def squared_by_column(self) -> CsrMatrix:
        """As `squared`, with its transpose made from this one's."""
        squares = self.squared()
        vars(squares)["T"] = self.T.squared()
        return squares

    def astype(self, dtype: DTypeLike, copy: bool = False) -> CsrMatrix:
        """Convert the values. The structure is always shared."""
        is_kept = dtype == self.dtype and not copy
        return self if is_kept else replace(self, values=self.values.astype(dtype))

    def dense(self, chosen: DeviceArray | None = None) -> DeviceArray:
        """Return all the rows, or the chosen ones, as a dense matrix."""
        rows, n_columns = len(self if chosen is None else chosen), self.shape[1]
        dense = self.device.xp.zeros((rows, n_columns), self.dtype)
        arguments = *csr_arrays(self), chosen, rows, n_columns, dense
        self.device.launch(_DENSIFY_ROWS, self.dtype, rows * WARP_SIZE, *arguments)
        return dense

    def _product(
        self, right: DeviceArray, labels: DeviceArray | None, n_outputs: int
    ) -> DeviceArray:
        n_entries = len(self) * n_outputs
        useful_threads = max(self.longest_row // _VALUES_PER_THREAD, 1)
        # With many outputs a warp already reads adjacent values of `right`.
        threads_per_row = 1 if n_outputs >= WARP_SIZE else threads_per_row_for(useful_threads)
        n_partials = max(
            min(
                useful_threads // threads_per_row,
                4 * RESIDENT_THREADS // (n_entries * threads_per_row),
            ),
            1,
        )
        out = self.device.xp.empty((n_partials, len(self), n_outputs), np.float64)
        arguments = (
            *csr_arrays(self),
            len(self),
            right,
            labels,
            n_outputs,
            threads_per_row,
            n_partials,
            out,
        )
        self.device.launch(
            _SPARSE_PRODUCT, self.dtype, n_partials * n_entries * threads_per_row, *arguments
        )
        return out[0] if n_partials == 1 else out.sum(axis=0)

    def _transposed(self) -> CsrMatrix:
        rows, n_columns = self.shape
        order, row_of, indptr = csr_structure.transposed(
            self.device, self.indices, self.indptr, n_columns
        )
        longest = int(np.diff(self.device.download(indptr)).max())
        return CsrMatrix(
            self.device, self.values[order], row_of, indptr, (n_columns, rows), longest
        )


# What `Job.load` gives.
Matrix: TypeAlias = DeviceArray | CsrMatrix


class _SlicedRows(Protocol):
    def __getitem__(self, rows: slice, /) -> DeviceArray: ...


class MatrixView(NamedTuple):
    """A dense or a sparse matrix as a kernel's argument: the struct in matrix.cuh."""

    values: DeviceArray | None
    indices: DeviceArray | None
    indptr: DeviceArray | None
    width: int


def threads_per_row_for(useful_threads: int) -> int:
    """Round a number of threads down to a power of two, up to a warp."""
    return min(1 << max(useful_threads, 1).bit_length() - 1, WARP_SIZE)


def csr_arrays(X: Matrix) -> tuple[DeviceArray, DeviceArray | None, DeviceArray | None]:
    """Return the values, `indices` and `indptr`. A dense matrix has None for the last two."""
    return (X.values, X.indices, X.indptr) if isinstance(X, CsrMatrix) else (X, None, None)


def matrix_view(X: Matrix | None) -> MatrixView:
    """Describe the matrix for a kernel. With None, all of its pointers are null."""
    return MatrixView(None, None, None, 0) if X is None else MatrixView(*csr_arrays(X), X.shape[1])


def dense_block(X: Matrix | _SlicedRows, rows: slice) -> DeviceArray:
    """Return these rows of either kind of matrix as a dense one."""
    return X[rows].dense() if isinstance(X, CsrMatrix) else X[rows]


def without_cache(X: Matrix) -> Matrix:
    """Return the same matrix. A sparse one is a new object, which shares no transpose or norms."""
    return replace(X) if isinstance(X, CsrMatrix) else X


def dense_within_budget(X: Matrix, value_cost: int) -> Matrix:
    """Make a sparse matrix dense if that fits in memory and is quicker.

    `value_cost` is how many dense values take as long as one stored value.
    """
    if not isinstance(X, CsrMatrix):
        return X
    cells = X.shape[0] * X.shape[1]
    fits = cells * X.dtype.itemsize <= max(DENSE_BUDGET_BYTES, 2 * X.nbytes)
    return X.dense() if fits and X.values.size * value_cost > cells else X


def scores_by_sample(device: Device, X: Matrix, coef: DeviceArray) -> DeviceArray:
    """Return `coef @ X.T`, in the precision of `coef`."""
    if isinstance(X, CsrMatrix):
        return device.xp.ascontiguousarray((X @ coef.T).T, coef.dtype)
    return coef @ X.T


def sums_over_samples(X: Matrix, amounts: DeviceArray) -> DeviceArray:
    """Return `amounts @ X`."""
    return (X.T @ amounts.T).T if isinstance(X, CsrMatrix) else amounts @ X


def take_rows(X: Matrix, rows: DeviceArray) -> Matrix:
    """Return a copy of the rows with those indices, at least one. Sparse rows stay sparse."""
    if not isinstance(X, CsrMatrix):
        return X[rows]
    device, xp = X.device, X.device.xp
    sizes = device.download(X.indptr[rows + 1] - X.indptr[rows])
    indptr, entries = device.upload(np.append([0], sizes.cumsum())), xp.arange(int(sizes.sum()))
    entries += (X.indptr[rows] - indptr[:-1])[xp.searchsorted(indptr[1:], entries, side="right")]
    shape = len(rows), X.shape[1]
    return CsrMatrix(device, X.values[entries], X.indices[entries], indptr, shape, int(sizes.max()))
