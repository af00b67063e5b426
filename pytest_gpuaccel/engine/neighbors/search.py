"""Each search marks the pairs that may be near, quickly, then measures those in float64."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, WARP_THREADS, Kernel
from pytest_gpuaccel.engine.neighbors.metrics import METRICS, PRECOMPUTED, Metric
from pytest_gpuaccel.engine.primitives import blocks
from pytest_gpuaccel.engine.primitives.blocks import TILE_ROWS
from pytest_gpuaccel.engine.primitives.distances import squared_distances
from pytest_gpuaccel.engine.primitives.sparse import (
    CsrMatrix,
    Matrix,
    csr_arrays,
    dense_within_budget,
)

# All the metrics but the last, which only a search for the nearest takes.
_MEASURED = METRICS.index(PRECOMPUTED.name)
_MARK_NEAR = Kernel.for_module(__file__, "mark_near", variants=_MEASURED)
_MARK_NEAR_SPARSE = Kernel.for_module(__file__, "mark_near_sparse", variants=len(METRICS))
_KEEP_NEAREST = Kernel.for_module(__file__, "keep_nearest", variants=len(METRICS))
_LIST_WITHIN = Kernel.for_module(__file__, "list_within", variants=_MEASURED)
_SETTLE_MARKS = Kernel.for_module(__file__, "settle_marks", variants=_MEASURED)
_MEASURE_PAIRS = Kernel.for_module(__file__, "measure_pairs", variants=_MEASURED)

# Enough to fill a GPU, and few enough that a block of marks covers many points for each.
_MAX_QUERIES = 1 << 15
# Past so many pairs in one launch, the host waits for it, where Ctrl-C can reach it.
_LONG_LAUNCH_PAIRS = 1 << 26
# Merging two sparse rows costs about so many dense columns for each value.
_SPARSE_VALUE_COST = 64


class Neighbors(NamedTuple):
    distances: DeviceArray
    indices: DeviceArray


class Search:
    """Queries against points of the same precision. With none, each point against the others.

    Cosine puts a row of zeros at 1 from every row, itself included. With `diagonal`, the queries
    are the points from that one on, and each is at 0 from itself.
    """

    def __init__(
        self,
        device: Device,
        metric: Metric,
        points: Matrix,
        queries: Matrix = None,
        diagonal: int | None = None,
    ) -> None:
        if metric != PRECOMPUTED:
            # Both forms give the very same distances.
            points, queries = (
                dense_within_budget(X, _SPARSE_VALUE_COST) for X in (points, queries)
            )
        is_sparse = isinstance(points, CsrMatrix) or isinstance(queries, CsrMatrix)
        self._marks_exactly = is_sparse or metric == PRECOMPUTED
        self._device, self._metric, self._points = device, metric, points
        self._variant = METRICS.index(metric.name)
        self._among_points, self._diagonal = queries is None, diagonal
        self._queries = points if queries is None else queries
        self._rough_points, self._rough_queries = self._points, self._queries
        if metric.name == "cosine" and not is_sparse:
            self._rough_points = self._rough_queries = self._unit_rows(points)
            if queries is not None:
                self._rough_queries = self._unit_rows(queries)

    def nearest(self, wanted: int) -> Neighbors:
        """Nearest first, and at equal distances the earlier point first."""
        if not self._among_points:
            return self._nearest(wanted)
        # As in scikit-learn: one more, less the point itself or, among its duplicates, the first.
        xp, found = self._device.xp, self._nearest(wanted + 1)
        own = (found.indices == xp.arange(len(self._points))[:, None]).argmax(axis=1)
        before = xp.arange(wanted) < own[:, None]
        return Neighbors(*(xp.where(before, each[:, :-1], each[:, 1:]) for each in found))

    def nearest_outside(self, groups: DeviceArray, floors: HostArray) -> Neighbors:
        """For each point, one of another group. No distance is less than either end's floor."""
        return self._nearest(1, groups, self._device.upload(self._metric.reduced(floors)))

    def distances(self) -> DeviceArray:
        """From every query to every point."""
        distances = self._device.xp.empty((len(self._queries), len(self._points)), np.float64)
        for rows in blocks.row_blocks(len(distances), 8 * len(self._points)):
            self._launch(_MEASURE_PAIRS, distances[rows].size, rows, distances[rows])
            self._device.wait()
        return distances

    def marks_within(self, radius: float) -> Iterator[tuple[slice, DeviceArray]]:
        """For each block of queries, a row of words with a bit set for each point within reach."""
        xp, turns = self._device.xp, range(len(self._points))
        reach = float(self._metric.reduced(np.array(radius, np.float64)))
        for rows in blocks.row_blocks(len(self._queries), len(turns) // 4 + TILE_ROWS):
            reaches = xp.full((rows.stop - rows.start, 1), reach)
            doubts = None if self._marks_exactly else self._blank_marks(rows, turns)
            marks = self._mark(rows, turns, 1, reaches, doubts)
            if doubts is not None:
                self._launch(_SETTLE_MARKS, marks.size, rows, reach, marks.shape[1], doubts, marks)
            yield rows, marks
            del marks, doubts  # before the next are allocated
            self._device.wait()

    def _nearest(
        self, wanted: int, groups: DeviceArray | None = None, floors: DeviceArray | None = None
    ) -> Neighbors:
        xp, points, shape = self._device.xp, self._points, (len(self._queries), wanted)
        found = Neighbors(xp.empty(shape, np.float64), xp.empty(shape, np.int64))
        stride = _scattering_stride(len(points))
        for rows in blocks.row_blocks(len(self._queries), blocks.BLOCK_BYTES // _MAX_QUERIES):
            queries, distances = self._queries[rows], found.distances[rows]
            for turns in _growing_turns(len(points), len(queries), wanted):
                # Until a query has its neighbours, every point is within its reach.
                marks = self._mark(rows, turns, stride, distances if turns.start else None)
                self._launch(
                    *(_KEEP_NEAREST, len(queries) * WARP_THREADS, rows),
                    *(stride, turns.start, len(turns), marks, marks.shape[1]),
                    *(groups, floors, rows.start, wanted, distances, found.indices[rows]),
                )
                del marks  # before the next are allocated
                if len(queries) * len(turns) > _LONG_LAUNCH_PAIRS:
                    self._device.wait()
        return found

    def within(self, radii: HostArray, *, sort: bool) -> tuple[HostArray, HostArray, HostArray]:
        """How many points each query has within its radius; all their distances; their indices."""
        radii = np.broadcast_to(radii, len(self._queries))
        found = [
            self._within(rows, radii[rows], sort=sort)
            for rows in blocks.row_blocks(len(self._queries), len(self._points) // 8 + TILE_ROWS)
        ]
        sizes, distances, indices = map(np.concatenate, zip(*found, strict=True))
        return sizes, distances, indices

    def _within(self, rows: slice, radii: HostArray, *, sort: bool) -> tuple[HostArray, ...]:
        device, xp, points, queries = (
            self._device,
            self._device.xp,
            self._points,
            self._queries[rows],
        )
        reaches = device.upload(self._metric.reduced(radii)[:, None])
        marks = self._mark(rows, range(len(points)), 1, reaches)
        sizes = xp.empty(len(queries), np.int64)
        first_own = rows.start if self._among_points else -1

        def run(starts: DeviceArray, found: Neighbors) -> None:
            self._launch(
                *(_LIST_WITHIN, len(queries) * WARP_THREADS, rows, reaches),
                *(marks, marks.shape[1], first_own, sizes, starts, int(sort), *found),
            )

        run(None, Neighbors(None, None))
        counted = device.download(sizes)
        total = int(counted.sum())
        found = Neighbors(xp.empty(total, np.float64), xp.empty(total, np.int64))
        run(device.upload(counted.cumsum() - counted), found)
        return counted, *map(device.download, found)

    def _launch(self, kernel: Kernel, threads: int, rows: slice, *arguments: Any) -> None:
        """For a kernel that begins with PAIRS_PARAMETERS."""
        queries, points = self._queries[rows], self._points
        pairs = (
            *csr_arrays(queries),
            len(queries),
            *csr_arrays(points),
            *points.shape,
            *self._measure(rows),
        )
        self._device.launch(
            kernel.variant(self._variant), points.dtype, threads, *pairs, *arguments
        )

    def _measure(self, rows: slice) -> tuple[float, int]:
        """The `power` and `diagonal` of metrics.cuh."""
        return self._metric.power, -1 if self._diagonal is None else self._diagonal + rows.start

    def _blank_marks(self, rows: slice, turns: range) -> DeviceArray:
        words = -(-len(turns) // TILE_ROWS) * TILE_ROWS // 32
        return self._device.xp.empty((rows.stop - rows.start, words), np.uint32)

    def _mark(
        self,
        rows: slice,
        turns: range,
        stride: int,
        reaches: DeviceArray,
        doubts: DeviceArray | None = None,
    ) -> DeviceArray:
        """`reaches` has each query's in its first column."""
        queries, points = self._rough_queries[rows], self._rough_points
        marks = self._blank_marks(rows, turns)
        schedule = (
            stride,
            turns.start,
            len(turns),
            reaches,
            0 if reaches is None else reaches.shape[1],
        )
        if self._marks_exactly:
            row_bytes = marks.nbytes // len(marks)
            self._launch(_MARK_NEAR_SPARSE, marks.nbytes, rows, *schedule, row_bytes, marks)
            return marks
        # The most that rounding adds to a sum: an epsilon a column, and some for powers.
        limits = np.finfo(points.dtype)
        epsilons = points.shape[1] + 128 + 2 * self._metric.power
        error = math.expm1(min(epsilons * float(limits.eps), 700))
        allowance = error if self._metric.name == "cosine" else points.shape[1] * limits.tiny
        self._device.launch(
            _MARK_NEAR.variant(self._variant),
            points.dtype,
            -(-len(queries) // TILE_ROWS) * -(-len(turns) // TILE_ROWS) * BLOCK_THREADS,
            *(queries, len(queries), points, *points.shape, *self._measure(rows)),
            *schedule,
            *(1 + error, float(allowance), marks, doubts),
        )
        return marks

    def _unit_rows(self, X: DeviceArray) -> DeviceArray:
        xp = self._device.xp
        squares = squared_distances(self._device, X, xp.zeros((1, X.shape[1]), X.dtype))
        lengths = xp.sqrt(squares + (squares == 0)).T
        return xp.divide(X, lengths, out=xp.empty(X.shape, X.dtype))


def _scattering_stride(points: int) -> int:
    """Near the golden section, which spreads any run of turns most evenly; and missing no point."""
    stride = max(round(points * (math.sqrt(5) - 1) / 2), 1)
    while math.gcd(stride, points) > 1:
        stride += 1
    return stride


def _growing_turns(points: int, queries: int, wanted: int) -> Iterator[range]:
    """Each run is three times all before it, so about three times `wanted` are marked in each."""
    most = max(8 * blocks.BLOCK_BYTES // queries // TILE_ROWS, 1) * TILE_ROWS
    start = 0
    while start < points:
        end = min(start + min(max(3 * start, 2 * wanted, TILE_ROWS), most), points)
        yield range(start, end)
        start = end
