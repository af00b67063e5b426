"""An SVM's kernel function between rows, and a bounded cache of its values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays

_APPLY_KERNEL = Kernel.for_module(__file__, "apply_kernel")
_SPARSE_DOTS = Kernel.for_module(__file__, "sparse_dots")

# As apply_kernel.cu has them.
_KINDS = {"linear": 0, "precomputed": 0, "poly": 1, "rbf": 2, "sigmoid": 3}
_SPAN = 8 * BLOCK_THREADS
# With fewer, launches would take longer than the work in them.
_MIN_CACHED_ROWS = 32
# About so many of the kernel's values take as long as the launches for one working set.
_VALUES_PER_SET = 1 << 23


class KernelFunction(NamedTuple):
    name: str
    gamma: float
    coef0: float
    degree: int


class Similarity:
    """Of any rows to fixed `points`, all float64. With no points, the rows hold it already."""

    def __init__(self, device: Device, function: KernelFunction, points: Matrix | None) -> None:
        self.device, self._function, self._points = device, function, points
        self.squares = self.squares_of(points)

    def squares_of(self, X: Matrix) -> DeviceArray:
        """The rows' squared lengths, where the function needs them."""
        if self._function.name != "rbf":
            return None
        if isinstance(X, CsrMatrix):
            return X.squared_lengths
        return (X * X) @ self.device.xp.ones(X.shape[1])

    def products(self, X: Matrix, chosen: DeviceArray | None = None) -> DeviceArray:
        xp, points = self.device.xp, self._points
        if not isinstance(points, CsrMatrix):
            rows = X if chosen is None else xp.take(X, chosen, axis=0)
            return rows if points is None else rows @ points.T
        products = xp.zeros((len(X if chosen is None else chosen), len(points)))
        arguments = *csr_arrays(X), X.shape[1], chosen, *csr_arrays(points.T), len(points), products
        self.device.launch(_SPARSE_DOTS, None, len(products) * BLOCK_THREADS, *arguments)
        return products

    def apply(
        self, products: DeviceArray, squares: DeviceArray, cached: tuple[Any, ...] = (None,) * 4
    ) -> DeviceArray:
        """In place, or into a cache. `squares` are those of the rows."""
        (rows, columns), (name, gamma, coef0, degree) = products.shape, self._function
        function = _KINDS[name], float(gamma), float(coef0), int(degree)
        arguments = products, columns, *function, squares, self.squares, *cached
        threads = rows * -(-columns // _SPAN) * BLOCK_THREADS
        self.device.launch(_APPLY_KERNEL, None, threads, *arguments)
        return products


class RowCache:
    """Rows of the kernel matrix of `X`, in float32. The longest unused make way for new ones."""

    def __init__(
        self, device: Device, function: KernelFunction, X: Matrix, megabytes: float
    ) -> None:
        self.device, self._function, self._X, rows = device, function, X, len(X)
        self._similarity = Similarity(
            device, function, None if function.name == "precomputed" else X
        )
        slots = min(max(int(megabytes * 2**20) // (4 * rows), _MIN_CACHED_ROWS), rows)
        self.values = device.xp.empty((slots, rows), np.float32)
        # In float64, for each row that has been in the cache.
        self.diagonal = device.xp.empty(rows)
        self._slot_of, self._row_in = np.full(rows, -1), np.full(slots, -1)
        self._last_use, self._turn = np.zeros(slots, np.int64), 0

    def is_worth_passing(self, rows: HostArray, sets: int) -> bool:
        """Whether `among` each of these sets beats whole rows, which would not stay cached."""
        if isinstance(self._X, CsrMatrix) or self._function.name == "precomputed":
            return False
        enough = max(len(self.values), sets * _VALUES_PER_SET // len(self._X))
        return len(rows) > enough and len(np.unique(rows)) > enough

    def among(self, sets: HostArray, matrices: list[Any], diagonals: list[Any]) -> None:
        """Fill in the values within each set of rows, past the cache."""
        device, xp = self.device, self.device.xp
        *on_device, places = device.upload(np.vstack([sets, np.arange(sets.shape[1])]))
        for chosen, matrix, diagonal in zip(on_device, matrices, diagonals, strict=True):
            rows = xp.take(self._X, chosen, axis=0)
            within = Similarity(device, self._function, rows)
            within.apply(within.products(rows), within.squares, (places, places, matrix, diagonal))

    def turns(self, rows: HostArray) -> Iterator[tuple[HostArray, HostArray]]:
        """Load as many at a time as fit. Give their places in `rows`, and their slots."""
        distinct = np.unique(rows)
        is_held = self._slot_of[distinct] >= 0
        held_first = np.concatenate([distinct[is_held], distinct[~is_held]])
        for first in range(0, len(distinct), len(self.values)):
            self._load(held_first[first : first + len(self.values)])
            slots = self._slot_of[rows]
            places = np.flatnonzero((slots >= 0) & (self._last_use[slots] == self._turn))
            yield places, slots[places]

    def _load(self, rows: HostArray) -> None:
        self._turn += 1
        slots = self._slot_of[rows]
        self._last_use[slots[slots >= 0]] = self._turn
        missing = rows[slots < 0]
        if not len(missing):
            return
        freed = np.argsort(self._last_use, kind="stable")[: len(missing)]
        evicted = self._row_in[freed]
        self._slot_of[evicted[evicted >= 0]] = -1
        self._slot_of[missing], self._row_in[freed] = freed, missing
        self._last_use[freed] = self._turn
        both, similarity = (
            self.device.upload(np.array([missing, freed], np.int64)),
            self._similarity,
        )
        for part in row_blocks(len(missing), 8 * len(self._X)):
            chosen = both[0, part]
            cached = chosen, both[1, part], self.values, self.diagonal
            similarity.apply(similarity.products(self._X, chosen), similarity.squares, cached)
