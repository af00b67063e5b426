"""Arrays that stay on the host, and pass through the device a block of rows at a time.

An algorithm loops over `blocks_of(X, weights, ...)`, and merges what it finds in each block. Arrays
that are on the device come as one block, so the same loop serves both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives import host_rows
from pytest_gpuaccel.engine.primitives.finite import FiniteCheck
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput


@dataclass(frozen=True, eq=False)
class Streamed:
    """A matrix or a vector on the host, and what makes its rows ready once they are uploaded."""

    device: Device
    # NumPy's array, or SciPy's CSR matrix.
    source: Any
    # The most that one block may take, with the rows of the arrays that travel beside it.
    block_bytes: int
    # Those of the rows once they are ready.
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    steps: tuple[Callable[[Any], Any], ...] = ()
    # What has yet to see all the rows. The arrays that are made from this one share the list.
    checks: list[FiniteCheck] = field(default_factory=list)

    @classmethod
    def of(cls, device: Device, source: Any, block_bytes: int) -> Streamed:
        """Stream the values as they are."""
        return cls(device, source, block_bytes, tuple(map(int, source.shape)), source.dtype)

    def mapped(
        self,
        step: Callable[[Any], Any],
        dtype: DTypeLike | None = None,
        shape: tuple[int, ...] | None = None,
    ) -> Streamed:
        """Apply `step` to each block, which it may overwrite. Name any new dtype or shape."""
        new_dtype = self.dtype if dtype is None else np.dtype(dtype)
        return replace(self, steps=(*self.steps, step), dtype=new_dtype, shape=shape or self.shape)

    def astype(self, dtype: DTypeLike) -> Streamed:
        """Convert each block on the device."""
        return self.mapped(lambda block: block.astype(dtype, copy=False), dtype)

    def checked(self, *, allow_nan: bool) -> Streamed:
        """Have the first pass raise `RefusedInput` for infinity or a forbidden NaN.

        Dense rows raise only as the pass ends, so that no block waits for the answer.
        """
        checks = [FiniteCheck(self.device, allow_nan=allow_nan)]

        def look(block: Matrix) -> Matrix:
            for check in checks:
                check.add(block)
                if isinstance(block, CsrMatrix) and not check.passes():
                    raise RefusedInput
            return block

        return replace(self.mapped(look), checks=checks)

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.source))

    @property
    def nbytes(self) -> int:
        """What all the rows would take on the device."""
        if self.is_sparse:
            return host_rows.device_bytes(self.source)
        return max(self.source.nbytes, int(np.prod(self.shape)) * self.dtype.itemsize)

    @property
    def T(self) -> StreamedTranspose:
        return StreamedTranspose(self)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | HostArray) -> DeviceArray:
        """Upload some rows of a dense array now."""
        return self.ready(self.device.upload(self.source[rows]))

    def __isub__(self, row: DeviceArray) -> Streamed:
        return self.mapped(lambda block: self.device.xp.subtract(block, row, out=block))

    def __sub__(self, row: DeviceArray) -> Streamed:
        return self.mapped(lambda block: block - row, np.result_type(self.dtype, row.dtype))

    def __matmul__(self, right: DeviceArray) -> DeviceArray:
        """Multiply in one pass. The whole result is on the device."""
        shape, dtype = (len(self), *right.shape[1:]), np.result_type(self.dtype, right.dtype)
        product = self.device.xp.empty(shape, dtype)
        for rows, block in blocks_of(self):
            product[rows] = block @ right
        return product

    def ready(self, block: Any) -> Any:
        """Apply the steps to some uploaded rows."""
        for step in self.steps:
            block = step(block)
        return block

    def map_rows(self, compute: Callable[..., DeviceArray], *others: PerRow | None) -> HostArray:
        """Join on the host what `compute` makes of each block, and of the same rows of `others`."""
        results = (compute(*block[1:]) for block in blocks_of(self, *others))
        return self.device.download_blocks(results, len(self))


class StreamedTranspose(NamedTuple):
    """The transpose of a streamed matrix, which can only be multiplied."""

    T: Streamed

    @property
    def shape(self) -> tuple[int, ...]:
        return self.T.shape[::-1]

    def __matmul__(self, right: DeviceArray) -> DeviceArray:
        shape, dtype = (self.shape[0], *right.shape[1:]), np.result_type(self.T.dtype, right.dtype)
        product = self.T.device.xp.zeros(shape, dtype)
        for rows, block in blocks_of(self.T):
            product += block.T @ right[rows]
        return product


# What `Job.load_or_stream` gives.
Rows: TypeAlias = Matrix | Streamed
# Targets, labels or weights.
PerRow: TypeAlias = DeviceArray | Streamed


def blocks_of(X: Rows, *others: PerRow | None) -> Iterator[tuple[Any, ...]]:
    """Yield a slice of rows, and then those rows of each array, on the device.

    The next blocks of streamed arrays travel while the caller computes on this one.
    """
    if not isinstance(X, Streamed):
        yield slice(0, len(X)), X, *others
        return
    streamed = [each for each in (X, *others) if isinstance(each, Streamed)]
    beside_bytes = sum(each.nbytes for each in streamed[1:])
    slices = host_rows.split(X.source, X.nbytes + beside_bytes, X.block_bytes)
    dense = [each for each in streamed if not each.is_sparse]

    def rows_of(array: Rows | None, rows: slice, uploaded: list[DeviceArray]) -> Any:
        if not isinstance(array, Streamed):
            return None if array is None else array[rows]
        if array.is_sparse:
            return array.ready(CsrMatrix.upload(X.device, host_rows.take(array.source, rows)))
        return array.ready(uploaded.pop(0))

    sent = ([each.source[rows] for each in dense] for rows in slices)
    with closing(X.device.upload_blocks(sent)) as uploads:
        for rows, uploaded in zip(slices, uploads, strict=True):
            yield rows, *[rows_of(each, rows, uploaded) for each in (X, *others)]
    for each in streamed:
        if not all(check.passes() for check in each.checks):
            raise RefusedInput
        each.checks.clear()


def map_streamed(X: Streamed, compute: Callable[[Any], DeviceArray]) -> HostArray:
    """As `X.map_rows`, in blocks that leave room for the result, whose size one row shows."""
    first = host_rows.take(X.source, slice(0, 1))
    uploaded = CsrMatrix.upload(X.device, first) if X.is_sparse else X.device.upload(first)
    share = X.nbytes / (X.nbytes + compute(X.ready(uploaded)).nbytes * len(X))
    return replace(X, block_bytes=int(X.block_bytes * share)).map_rows(compute)


def put_beside(device: Device, X: Rows, values: HostArray) -> PerRow:
    """Upload a value for each row of `X`, or stream them if `X` is streamed."""
    if isinstance(X, Streamed):
        return Streamed.of(device, values, X.block_bytes)
    return device.upload(values)


def whole(values: PerRow) -> DeviceArray:
    """Return all of them on the device."""
    return values[:] if isinstance(values, Streamed) else values


def is_sparse(X: Rows) -> bool:
    """Tell whether its rows are sparse, wherever they are."""
    return X.is_sparse if isinstance(X, Streamed) else isinstance(X, CsrMatrix)
