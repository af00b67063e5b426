"""A k-d tree with scikit-learn's layout, built on the device with one sort for each level.

It is a complete binary tree. Each node halves its points at the median of its widest column.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import WARP_SIZE, Kernel, KernelArgument
from pytest_gpuaccel.engine.neighbors.metrics import METRICS, Metric, unit_vectors

_BOUND_RANGES = Kernel.for_module(__file__, "bound_ranges")
_SPLIT_KEYS = Kernel.for_module(__file__, "split_keys")

# The metrics whose distances a box bounds. Their numbers are a kernel's variants.
TREE_METRICS = METRICS[: METRICS.index("cosine")]
_NEAREST_LEAVES = Kernel.for_module(__file__, "nearest_leaves", len(TREE_METRICS))
_BALL_RADII = Kernel.for_module(__file__, "ball_radii", len(TREE_METRICS))

# A leaf has from so many points to twice as many.
_LEAF_SIZE = 16
# The most boxes that one warp joins.
_MAX_JOINED = 256
# The host waits after so many queries, where Ctrl-C can reach it.
QUERIES_PER_LAUNCH = 1 << 19


class Bounds(NamedTuple):
    """The least and the greatest value in each column, in a row for each node."""

    lows: DeviceArray
    highs: DeviceArray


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
        for level in range(len(self.levels) - 1):
            boxes = self._joined(Bounds(rows, rows), None)
            while (n_joined := min(len(boxes.lows) >> level, _MAX_JOINED)) > 1:
                boxes = self._joined(boxes, n_joined)
            device.launch(_SPLIT_KEYS, None, n_points, rows, n_points, width, level, *boxes, keys)
            moves = xp.argsort(keys, kind="stable")
            rows, self.order = xp.take(rows, moves, axis=0), self.order[moves]
        self.rows, self.boxes = rows, self.bounds_of(rows)

    def bounds_of(self, values: DeviceArray) -> Bounds:
        """Return each node's, of a matrix of float64 whose rows are in the tree's order."""
        xp, n_leaves = self._device.xp, len(self.starts) - 1
        bounds = Bounds(*(xp.empty((2 * n_leaves - 1, values.shape[1])) for _ in range(2)))
        below, step = Bounds(values, values), None
        for level in reversed(range(len(self.levels))):
            nodes = slice((1 << level) - 1, (2 << level) - 1)
            below, step = self._joined(below, step, Bounds(*(each[nodes] for each in bounds))), 2
        return bounds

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
