"""A k-d tree with scikit-learn's layout, built on the device a level at a time.

It is a complete binary tree. Each node halves its points at the median of its widest column.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, WARP_SIZE, Kernel, KernelArgument
from pytest_gpuaccel.engine.neighbors.metrics import METRICS, Metric, unit_vectors

_BOUND_RANGES = Kernel.for_module(__file__, "bound_ranges")
_SPLIT_KEYS = Kernel.for_module(__file__, "split_keys")
_SPLIT_NODES = Kernel.for_module(__file__, "split_nodes")

# The metrics whose distances a box bounds. Their numbers are a kernel's variants.
TREE_METRICS = METRICS[: METRICS.index("cosine")]
_NEAREST_LEAVES = Kernel.for_module(__file__, "nearest_leaves", len(TREE_METRICS))
_BALL_RADII = Kernel.for_module(__file__, "ball_radii", len(TREE_METRICS))

# A leaf has from so many points to twice as many.
_LEAF_SIZE = 16
# One thread block splits a node of up to so many values, counting at least 8 columns.
MAX_BLOCK_NODE_VALUES = 1 << 17
# The most boxes that one warp joins.
_MAX_JOINED = 256
# The host waits after so many queries, where Ctrl-C can reach it.
QUERIES_PER_LAUNCH = 1 << 19


class Bounds(NamedTuple):
    """The least and the greatest value in each column, in a row for each node."""

    lows: DeviceArray
    highs: DeviceArray

    def of_level(self, level: int) -> Bounds:
        """Return a view of that level's nodes."""
        nodes = slice((1 << level) - 1, (2 << level) - 1)
        return Bounds(self.lows[nodes], self.highs[nodes])


class Rows(NamedTuple):
    """The struct in kd_tree.cuh."""

    values: DeviceArray
    coordinates: DeviceArray
    order: DeviceArray | None
    size: int


class _KdTreeView(NamedTuple):
    points: DeviceArray
    order: DeviceArray
    starts: DeviceArray
    lows: DeviceArray
    highs: DeviceArray
    n_points: int
    n_leaves: int
    width: int
    n_coordinates: int
    power: float


def node_starts(n_points: int, leaf_size: int) -> list[HostArray]:
    """Return, for each level, where each node's points begin, and last their number."""
    levels = [np.array([0, n_points])]
    for _ in range(int(np.log2(max(1, (n_points - 1) / leaf_size)))):
        starts = levels[-1].repeat(2)[:-1]
        starts[1::2] += np.diff(levels[-1]) // 2
        levels.append(starts)
    return levels


class Partition:
    """The order in which a tree holds some rows of float64, and its nodes' boxes."""

    def __init__(self, device: Device, rows: DeviceArray, leaf_size: int) -> None:
        xp, (n_points, width) = device.xp, rows.shape
        self._device, self.levels = device, node_starts(n_points, leaf_size)
        self.starts = device.upload(self.levels[-1].astype(np.int32))
        self.order, keys = xp.arange(n_points, dtype=np.int32), xp.empty(n_points, np.uint64)
        self.boxes = self._empty_bounds(width)
        for level, starts in enumerate(self.levels[:-1]):
            boxes = self.boxes.of_level(level)
            if (starts[-1] - starts[-2]) * max(width, 8) > MAX_BLOCK_NODE_VALUES:
                self._sort_level(xp.take(rows, self.order, axis=0), level, boxes, keys)
            else:
                before, self.order = self.order, xp.empty(n_points, np.int32)
                arguments = rows, before, n_points, width, level, keys, *boxes, self.order
                device.launch(_SPLIT_NODES, None, BLOCK_THREADS << level, *arguments)
        self.rows = xp.take(rows, self.order, axis=0)
        self._joined(Bounds(self.rows, self.rows), None, self.boxes.of_level(len(self.levels) - 1))

    def bounds_of(self, values: DeviceArray) -> Bounds:
        """Return each node's, of a matrix of float64 whose rows are in the tree's order."""
        bounds, below, step = self._empty_bounds(values.shape[1]), Bounds(values, values), None
        for level in reversed(range(len(self.levels))):
            below, step = self._joined(below, step, bounds.of_level(level)), 2
        return bounds

    def _empty_bounds(self, width: int) -> Bounds:
        shape = (1 << len(self.levels)) - 1, width
        return Bounds(self._device.xp.empty(shape), self._device.xp.empty(shape))

    def _sort_level(self, rows: DeviceArray, level: int, boxes: Bounds, keys: DeviceArray) -> None:
        """Fill in the level's boxes, and split all its nodes with one sort."""
        below = self._joined(Bounds(rows, rows), None)
        while len(below.lows) >> level > _MAX_JOINED:
            below = self._joined(below, _MAX_JOINED)
        self._joined(below, len(below.lows) >> level, boxes)
        arguments = rows, len(rows), rows.shape[1], level, *boxes, keys
        self._device.launch(_SPLIT_KEYS, None, len(rows), *arguments)
        self.order = self.order[self._device.xp.argsort(keys, kind="stable")]

    def _joined(self, below: Bounds, step: int | None, into: Bounds | None = None) -> Bounds:
        """Join every `step` rows, or with None those of each leaf."""
        starts, width = None if step else self.starts, below.lows.shape[1]
        n_ranges = len(below.lows) // step if step else len(self.starts) - 1
        into = into or Bounds(*(self._device.xp.empty((n_ranges, width)) for _ in range(2)))
        arguments = *below, width, starts, step or 0, n_ranges, *into
        self._device.launch(_BOUND_RANGES, None, n_ranges * WARP_SIZE, *arguments)
        return into

    def ball_radii(self, metric: Metric, centers: DeviceArray) -> DeviceArray:
        """Return the distance from each node's centre to the farthest of its rows."""
        radii, (n_points, width) = self._device.xp.zeros(len(centers)), self.rows.shape
        arguments = self.rows, n_points, width, metric.power, len(self.levels), centers, radii
        self._device.launch(
            _BALL_RADII.variant(METRICS.index(metric.name)), None, n_points, *arguments
        )
        return radii


class KdTree:
    """An index of dense points for one of `TREE_METRICS`."""

    def __init__(self, device: Device, metric: Metric, points: DeviceArray) -> None:
        self._device, self._metric = device, metric
        rows = self._rows(points)
        self.partition = tree = Partition(device, rows.coordinates, _LEAF_SIZE)
        # Its own points as queries.
        self.points = rows._replace(order=tree.order)
        is_plain = rows.values is rows.coordinates
        in_order = tree.rows if is_plain else device.xp.take(rows.values, tree.order, axis=0)
        self._view = _KdTreeView(
            *(in_order, tree.order, tree.starts, *tree.boxes),
            *(len(points), len(tree.starts) - 1, points.shape[1], tree.rows.shape[1], metric.power),
        )

    @cached_property
    def first_points(self) -> DeviceArray:
        """The lowest index under each node, as float64."""
        return self.partition.bounds_of(self.partition.order.astype(np.float64)[:, None]).lows

    def as_queries(self, X: DeviceArray) -> Rows:
        """Return other rows, with an order in which adjacent ones are near each other."""
        rows, leaves = self._rows(X), self._device.xp.empty(len(X), np.int32)
        self._device.launch(self._form(_NEAREST_LEAVES), None, len(X), self._view, rows, leaves)
        return rows._replace(order=self._device.xp.argsort(leaves).astype(np.int32))

    def search(self, kernel: Kernel, queries: Rows, *arguments: KernelArgument) -> None:
        """Run a kernel that takes the tree and the queries first, with a thread for each query."""
        for _, block in self.blocks(queries):
            self.launch(kernel, block, *arguments)

    def blocks(self, queries: Rows) -> Iterator[tuple[int, Rows]]:
        """Yield the queries for each launch, with the place of the first in their order."""
        assert queries.order is not None
        for first in range(0, queries.size, QUERIES_PER_LAUNCH):
            order = queries.order[first : first + QUERIES_PER_LAUNCH]
            yield first, queries._replace(order=order, size=len(order))

    def launch(self, kernel: Kernel, queries: Rows, *arguments: KernelArgument) -> None:
        """As `search`, for one of the `blocks`."""
        self._device.launch(self._form(kernel), None, queries.size, self._view, queries, *arguments)
        self._device.wait()

    def _form(self, kernel: Kernel) -> Kernel:
        return kernel.variant(METRICS.index(self._metric.name))

    def _rows(self, X: DeviceArray) -> Rows:
        xp = self._device.xp
        values = coordinates = xp.ascontiguousarray(X.astype(np.float64, copy=False))
        if self._metric.name == "haversine":
            coordinates = xp.ascontiguousarray(unit_vectors(self._device, values))
        return Rows(values, coordinates, None, len(X))
