"""Products and factors of centred data, in float64 unless the caller allows less."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.gram import float32_gram, prefers_float32
from pytest_gpuaccel.engine.primitives.sparse import dense_block
from pytest_gpuaccel.engine.primitives.streamed import PerRow, Rows, is_sparse

_CENTER_ROWS = Kernel.for_module(__file__, "center_rows", 2)

# The widest Gram matrix for the host, which is done with it before cuSOLVER has begun.
HOST_MATRIX_LIMIT = 64
# The widest sparse data that is reduced to a Gram matrix, a dense block of rows at a time.
SPARSE_GRAM_LIMIT = 4096
# A Gram matrix squares the condition number. Up to these ratios of its eigenvalues, the squaring
# costs less than float32's last digit, or leaves float64 ten; past them, QR does the work.
_GRAM_CONDITION_LIMIT = {"float32": 1e9, "float64": 1e6}
# The most that rounding leaves of a dependence between columns of length 1.
_ROUNDING = 1e-13


class SingularVectors(NamedTuple):
    """Right singular vectors, as rows. Large ones stay on the device."""

    rows: DeviceArray | HostArray
    # None where they are on the host.
    device: Device | None

    def first(self, count: int) -> HostArray:
        """Return so many of them, on the host."""
        if self.device is None:
            return cast("HostArray", self.rows)[:count]
        return self.device.download(cast("DeviceArray", self.rows)[:count])

    def combined(self, amounts: HostArray) -> HostArray:
        """Return `amounts @ rows`, on the host."""
        if self.device is None:
            return amounts @ cast("HostArray", self.rows)
        return self.device.download(self.device.upload(amounts) @ cast("DeviceArray", self.rows))


class ThinSvd(NamedTuple):
    """The thin SVD `X = U @ diag(values) @ directions`, with `U.T @ Y` in place of `U`."""

    values: HostArray
    directions: SingularVectors
    projected_targets: HostArray

    def coefficients(self, gains: HostArray) -> HostArray:
        """Return a row for each target, given the factor for each singular direction."""
        return self.directions.combined((gains * self.projected_targets).T)


class CenteredData:
    """`[X | Y]` less its means, each row scaled by the root of its weight, formed on demand.

    With `allows_float32`, the Gram matrix of float32 rows can be gram.py's. That suits a solution
    or a decomposition, and not a result that is a small difference of its entries.
    """

    def __init__(
        self,
        device: Device,
        X: Rows,
        Y: PerRow | None = None,
        weights: PerRow | None = None,
        *,
        center: bool = True,
        allows_float32: bool = False,
    ) -> None:
        self.device = device
        self.rows, self.features = X.shape
        self.targets = 0 if Y is None else Y.shape[1]
        self.dtype, self.is_sparse = X.dtype, is_sparse(X)
        self.parts: list[Any] = [X] if Y is None else [X, Y]
        self.weights = weights
        self._centers, self._allows_float32 = center, allows_float32
        self._width = sum(part.shape[1] for part in self.parts)

    @cached_property
    def means(self) -> list[HostArray]:
        """The weighted means of the columns of `X` and of `Y`, or zeros without centring."""
        device, weights = self.device, self.weights
        return [
            columns.mean(device, part, weights) if self._centers else np.zeros(part.shape[1])
            for part in self.parts
        ]

    @cached_property
    def _device_means(self) -> list[DeviceArray]:
        return [self.device.upload(mean) for mean in self.means]

    @property
    def is_wide(self) -> bool:
        return self.features > self.rows

    def whole(self) -> tuple[DeviceArray, DeviceArray]:
        """Return `X` and `Y`, centred and weighted."""
        block = self._block(slice(0, self.rows))
        return block[:, : self.features], block[:, self.features :]

    def blocks(
        self, spare_columns: int = 0, dtype: DTypeLike = np.float64
    ) -> Iterator[tuple[slice, DeviceArray]]:
        """Yield some rows at a time, few enough for the caller to add `spare_columns` to them."""
        size = self.rows * self.features * self.dtype.itemsize
        row_bytes = np.dtype(dtype).itemsize * (self._width + spare_columns)
        for rows in row_blocks(self.rows, row_bytes, self.features, size):
            yield rows, self._block(rows, dtype)

    def gram(self) -> tuple[DeviceArray, DeviceArray]:
        """Return `X.T @ X` and `X.T @ Y`."""
        product = None
        if self._prefers_float32:
            product = float32_gram(
                self.device, lambda: (each for _, each in self.blocks(0, np.float32)), self.features
            )
        if product is None:
            product = reduce(operator.add, (self._product(block) for _, block in self.blocks()))
        return product[: self.features, : self.features], product[: self.features, self.features :]

    def eigen_factors(self) -> ThinSvd:
        """Find the SVD from the Gram matrix. Values under 1e-8 of the largest are then noise."""
        download = self.device.download
        gram, moments = self.gram()
        if self.features <= HOST_MATRIX_LIMIT:
            ascending, vectors = np.linalg.eigh(download(gram))
            directions = SingularVectors(vectors.T[::-1], None)
            projected = vectors.T[::-1] @ download(moments)
        else:
            eigenvalues, eigenvectors = self.device.linalg.eigh(gram)
            ascending = download(eigenvalues)
            rows = self.device.xp.ascontiguousarray(eigenvectors.T[::-1])
            directions, projected = SingularVectors(rows, self.device), download(rows @ moments)
        values = np.sqrt(ascending[::-1].clip(0))
        return ThinSvd(values, directions, projected / np.where(values, values, np.inf)[:, None])

    def factors(self, precision: DTypeLike | None = None) -> ThinSvd:
        """Return the SVD, as accurate as one of the whole matrix in its own or this precision."""
        if self.is_wide:
            return self._svd(*self.whole())
        by_gram = self.eigen_factors()
        if (
            by_gram.values[-1] ** 2 * _GRAM_CONDITION_LIMIT[np.dtype(precision or self.dtype).name]
            > by_gram.values[0] ** 2
        ):
            return by_gram
        return self._svd(*self._triangle())

    def independent_factors(self) -> ThinSvd:
        """As `factors`, without the directions that hold nothing but rounding.

        Only on columns of one length can such a direction be told from a column of small values.
        """
        device = self.device
        norms = np.sqrt(columns.moments(device, self.parts[0], self.weights).squares)
        lengths = device.upload(np.where(norms, norms, 1))
        X, Y = self.whole() if self.is_wide else self._triangle()
        left, values, directions = device.linalg.svd(X / lengths, full_matrices=False)
        on_host = device.download(values)
        rank = max(int(np.count_nonzero(on_host > _ROUNDING * max(on_host[0], 1))), 1)
        kept = values[:rank, None] * directions[:rank] * lengths
        return self._svd(kept, left[:, :rank].T @ Y)

    def _triangle(self) -> tuple[DeviceArray, DeviceArray]:
        """Return `R` of `X = Q @ R`, and `Q.T @ Y`."""
        triangle = None
        for _, block in self.blocks():
            stacked = block if triangle is None else self.device.xp.concatenate([triangle, block])
            triangle = self.device.linalg.qr(stacked, mode="r")
        assert triangle is not None
        top = triangle[: self.features]
        return top[:, : self.features], top[:, self.features :]

    @property
    def _is_mostly_targets(self) -> bool:
        return self._width > 2 * self.features

    @property
    def _prefers_float32(self) -> bool:
        is_tall = prefers_float32(self.device, self.dtype, self.rows, self._width)
        return self._allows_float32 and is_tall and not self._is_mostly_targets

    def _product(self, block: DeviceArray) -> DeviceArray:
        """Return at least the rows for `X` of a centred block's Gram matrix."""
        return block[:, : self.features].T @ block if self._is_mostly_targets else block.T @ block

    def _svd(self, X: DeviceArray, Y: DeviceArray) -> ThinSvd:
        left, values, directions = self.device.linalg.svd(X, full_matrices=False)
        projected = self.device.download(left.T @ Y)
        return ThinSvd(
            self.device.download(values), SingularVectors(directions, self.device), projected
        )

    def _block(self, rows: slice, dtype: DTypeLike = np.float64) -> DeviceArray:
        return self._centered(self.parts, self._device_means, self.weights, rows, dtype)

    def _centered(
        self,
        parts: Sequence[Any],
        means: Sequence[DeviceArray],
        weights: PerRow | None,
        rows: slice,
        dtype: DTypeLike,
    ) -> DeviceArray:
        height = rows.stop - rows.start
        block = self.device.xp.empty((height, self._width), dtype)
        kernel = _CENTER_ROWS.variant(int(block.dtype == np.float32))
        weights = None if weights is None else weights[rows]
        offset = 0
        for part, mean in zip(parts, means, strict=True):
            width = part.shape[1]
            row_step = columns.partials_for(height, width)
            arguments = (
                dense_block(part, rows),
                height,
                width,
                mean,
                weights,
                row_step,
                offset,
                self._width,
                block,
            )
            self.device.launch(kernel, part.dtype, row_step * width, *arguments)
            offset += width
        return block
