"""The filter step of a search for the k nearest, in float16 on the tensor cores.

It keeps every point that the filter in the input's precision would have to keep. Where neighbours
are very near beside the data's extent, it keeps many more, and the other filter takes over.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.neighbors.scan import ScanRange, scan_stride
from pytest_gpuaccel.engine.primitives.half_rows import HalfScaling

_FILTER_CANDIDATES_HALF = Kernel.for_module(__file__, "filter_candidates_half", 2)

# Up to so many pairs, rounding the rows takes longer than it saves.
MIN_HALF_PAIRS = 1 << 25
# As in filter_candidates_half.cu.
_TILE_POINTS, _BLOCK_POINTS = 256, 1024
# One exact distance takes about as long as the other filter does for so many pairs.
_PAIRS_PER_CANDIDATE = 128


class _Components(NamedTuple):
    of_queries: DeviceArray
    in_scan_order: DeviceArray


class HalfPoints:
    """The points of a search in float16, in the order of its scan."""

    def __init__(self, device: Device, scaling: HalfScaling, points: DeviceArray) -> None:
        self.device, self.scaling, self.n_points = device, scaling, len(points)
        self.rows = scaling.round(device, points, scan_stride(len(points)))

    def in_scan_order(self, values: DeviceArray) -> DeviceArray:
        """Return a value for each of the rounded rows, given one for each point."""
        return self.device.xp.take(values, self._order)

    @cached_property
    def _order(self) -> DeviceArray:
        return (
            self.device.xp.arange(self.rows.n_padded) * scan_stride(self.n_points) % self.n_points
        )


class HalfFilter:
    """Filters the points for one block of queries."""

    def __init__(
        self, points: HalfPoints, queries: DeviceArray, *, of_unit_vectors: bool, n_neighbors: int
    ) -> None:
        self._points, self._n_queries, self._n_neighbors = points, len(queries), n_neighbors
        self._queries = points.scaling.round(points.device, queries)
        self._of_unit_vectors, self._epsilon = of_unit_vectors, float(np.finfo(queries.dtype).eps)
        self._components: _Components | None = None
        self._is_too_coarse = False

    def skip_own_components(self, components: DeviceArray, rows: slice) -> None:
        """The queries are these rows of the points."""
        self._components = _Components(components[rows], self._points.in_scan_order(components))

    def mask(self, scan: ScanRange, radii: DeviceArray) -> DeviceArray | None:
        """Return the mask of candidates, or None if there are too many, now or before."""
        if self._is_too_coarse:
            return None
        device, n_queries = self._points.device, self._n_queries
        if self._of_unit_vectors:
            # |u - v|^2 = 2 (1 - cos), and each vector is off by an epsilon.
            radii = (device.xp.sqrt(2 * radii[:, :1] + 1e-12) + 4 * self._epsilon) ** 2
        mask = device.xp.empty((n_queries, -(-scan.size // _TILE_POINTS) * 8), np.uint32)
        count = device.xp.zeros(1, np.uint64)
        n_blocks = -(-n_queries // BLOCK_THREADS) * -(-scan.size // _BLOCK_POINTS)
        device.launch(
            _FILTER_CANDIDATES_HALF.variant(int(self._components is not None)),
            None,
            n_blocks * BLOCK_THREADS,
            *(self._queries, n_queries, self._points.rows, scan),
            *(radii, radii.shape[1], self._points.scaling.scale**2),
            *(self._components or (None, None)),
            *(mask, count),
        )
        expected = self._n_neighbors * scan.size / scan.start
        allowed = n_queries * (4 * expected + scan.size / _PAIRS_PER_CANDIDATE)
        self._is_too_coarse = int(device.download(count)[0]) > allowed
        return None if self._is_too_coarse else mask
