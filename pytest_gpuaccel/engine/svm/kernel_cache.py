"""A bounded cache of rows of an SVM's kernel matrix, as libsvm's `cache_size` describes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.svm.kernel_function import (
    CacheDestination,
    KernelEvaluator,
    KernelFunction,
)

# With fewer, launches would take longer than the work in them.
_MIN_CACHED_ROWS = 32
# About so many of the kernel's values take as long as the launches for one working set.
_VALUES_PER_SET = 1 << 23


class KernelCache:
    """Rows of the kernel matrix of `X`, in float32. The least recently used are evicted first."""

    def __init__(
        self, device: Device, function: KernelFunction, X: Matrix, megabytes: float
    ) -> None:
        self.device, self._function, self._X, n_samples = device, function, X, len(X)
        is_precomputed = function.name == "precomputed"
        self._evaluator = KernelEvaluator(device, function, None if is_precomputed else X)
        n_slots = min(max(int(megabytes * 2**20) // (4 * n_samples), _MIN_CACHED_ROWS), n_samples)
        self.values = device.xp.empty((n_slots, n_samples), np.float32)
        # In float64, for each row that has been in the cache.
        self.diagonal = device.xp.empty(n_samples)
        self._slot_of, self._row_in = np.full(n_samples, -1), np.full(n_slots, -1)
        # For each slot, the number of the last load that used it.
        self._last_use, self._n_loads = np.zeros(n_slots, np.int64), 0

    def should_bypass(self, rows: HostArray, n_sets: int) -> bool:
        """Tell whether `compute_submatrices` beats loading rows that would not stay cached."""
        if isinstance(self._X, CsrMatrix) or self._function.name == "precomputed":
            return False
        limit = max(len(self.values), n_sets * _VALUES_PER_SET // len(self._X))
        return len(rows) > limit and len(np.unique(rows)) > limit

    def compute_submatrices(
        self, row_sets: HostArray, matrices: list[DeviceArray], diagonals: list[DeviceArray]
    ) -> None:
        """Fill in the kernel matrix within each set of rows, without using the cache."""
        device, xp = self.device, self.device.xp
        *device_sets, in_order = device.upload(np.vstack([row_sets, np.arange(row_sets.shape[1])]))
        for row_indices, matrix, diagonal in zip(device_sets, matrices, diagonals, strict=True):
            rows = xp.take(self._X, row_indices, axis=0)
            evaluator = KernelEvaluator(device, self._function, rows)
            destination = CacheDestination(in_order, in_order, matrix, diagonal)
            evaluator.apply(
                evaluator.dot_products(rows), evaluator.fixed_squared_norms, destination
            )

    def load_in_batches(self, rows: HostArray) -> Iterator[tuple[HostArray, HostArray]]:
        """Load as many rows at a time as fit. Yield their positions in `rows`, and their slots."""
        distinct = np.unique(rows)
        is_cached = self._slot_of[distinct] >= 0
        cached_first = np.concatenate([distinct[is_cached], distinct[~is_cached]])
        for first in range(0, len(distinct), len(self.values)):
            self._load(cached_first[first : first + len(self.values)])
            slots = self._slot_of[rows]
            positions = np.flatnonzero((slots >= 0) & (self._last_use[slots] == self._n_loads))
            yield positions, slots[positions]

    def _load(self, rows: HostArray) -> None:
        self._n_loads += 1
        slots = self._slot_of[rows]
        self._last_use[slots[slots >= 0]] = self._n_loads
        missing = rows[slots < 0]
        if not len(missing):
            return
        freed = np.argsort(self._last_use, kind="stable")[: len(missing)]
        evicted = self._row_in[freed]
        self._slot_of[evicted[evicted >= 0]] = -1
        self._slot_of[missing], self._row_in[freed] = freed, missing
        self._last_use[freed] = self._n_loads
        packed = self.device.upload(np.array([missing, freed], np.int64))
        evaluator = self._evaluator
        for block in row_blocks(len(missing), 8 * len(self._X)):
            row_indices = packed[0, block]
            evaluator.apply(
                evaluator.dot_products(self._X, row_indices),
                evaluator.fixed_squared_norms,
                CacheDestination(row_indices, packed[1, block], self.values, self.diagonal),
            )
