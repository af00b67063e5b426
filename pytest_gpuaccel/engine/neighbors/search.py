"""Exact brute-force searches, by filter and refine.

The filter step goes over all pairs in the input's precision, and gives a mask: a row of 32-bit
words for each query, with a bit set for each point that may be within its radius. The refine step
computes only those candidates' distances in float64. A search for the k nearest scans the points in
growing ranges, each with the distance to the k-th nearest so far as its radius. A few queries
would leave the filter's tiles nearly empty, so they get all their distances in float64 at once.
Many get their filter from half_filter.py, where it can serve.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, WARP_SIZE, Kernel, KernelArgument
from pytest_gpuaccel.engine.neighbors.half_filter import MIN_HALF_PAIRS, HalfFilter, HalfPoints
from pytest_gpuaccel.engine.neighbors.inputs import check_columns
from pytest_gpuaccel.engine.neighbors.metrics import METRICS, PRECOMPUTED, Metric, unit_vectors
from pytest_gpuaccel.engine.neighbors.scan import ScanRange, growing_ranges
from pytest_gpuaccel.engine.primitives import blocks
from pytest_gpuaccel.engine.primitives.blocks import TILE_ROWS
from pytest_gpuaccel.engine.primitives.distances import squared_distances
from pytest_gpuaccel.engine.primitives.half_rows import HalfScaling
from pytest_gpuaccel.engine.primitives.sparse import (
    CsrMatrix,
    Matrix,
    MatrixView,
    dense_within_budget,
    matrix_view,
)

# All the metrics but the last, "precomputed", which only a search for the k nearest takes.
_N_COMPUTED = METRICS.index(PRECOMPUTED.name)
_FILTER_CANDIDATES = Kernel.for_module(__file__, "filter_candidates", _N_COMPUTED)
_FILTER_CANDIDATES_SPARSE = Kernel.for_module(__file__, "filter_candidates_sparse", len(METRICS))
_SELECT_K_NEAREST = Kernel.for_module(__file__, "select_k_nearest", len(METRICS))
_SCAN_K_NEAREST = Kernel.for_module(__file__, "scan_k_nearest", len(METRICS))
_LIST_RADIUS_NEIGHBORS = Kernel.for_module(__file__, "list_radius_neighbors", _N_COMPUTED)
_REFINE_CANDIDATES = Kernel.for_module(__file__, "refine_candidates", _N_COMPUTED)
_PAIRWISE_DISTANCES = Kernel.for_module(__file__, "pairwise_distances", _N_COMPUTED)

# Enough to fill a GPU, and few enough that one mask covers many points for each.
_MAX_QUERIES = 1 << 15
_FEW_QUERIES = 32
# For those, the fewest points that a block takes, and the most blocks.
_SLICE_POINTS, _MAX_SLICES = 2048, 512
# Of the scan's ranges. A component's points share their radius, which leaves far fewer candidates.
_GROWTH, _GROWTH_BY_COMPONENT = 3, 31
# Past so many pairs in one launch, the host waits for it, where Ctrl-C can reach it.
_LONG_LAUNCH_PAIRS = 1 << 26
# Merging two sparse rows costs about so many dense columns for each value.
_SPARSE_VALUE_COST = 64


class Neighbors(NamedTuple):
    """The nearest points, in a row for each query."""

    distances: DeviceArray
    indices: DeviceArray


class RadiusNeighbors(NamedTuple):
    """The number of points within each query's radius, and those of all queries end to end."""

    counts: HostArray
    distances: HostArray
    indices: HostArray


class _Pairs(NamedTuple):
    """The struct in pairs.cuh."""

    queries: MatrixView
    points: MatrixView
    n_queries: int
    n_points: int
    power: float
    diagonal: int


class _BoruvkaStep(NamedTuple):
    """The struct in select_k_nearest.cu."""

    components: DeviceArray | None = None
    core_distances: DeviceArray | None = None
    lightest: DeviceArray | None = None
    first_query: int = 0


class _ErrorBound(NamedTuple):
    """The struct in filter_candidates.cu."""

    factor: float
    offset: float


class Search:
    """Searches points for the neighbours of queries, which have the same precision.

    With no queries, it finds each point's neighbours among the other points.

    The cosine metric puts a row of zeros at 1 from every row, itself included. With `diagonal`, the
    queries are the points from that one on, and each is at 0 from itself.
    """

    def __init__(
        self,
        device: Device,
        metric: Metric,
        points: Matrix,
        queries: Matrix | None = None,
        diagonal: int | None = None,
    ) -> None:
        check_columns(metric, points, queries)
        if metric != PRECOMPUTED:
            # Both forms give the very same distances.
            points = dense_within_budget(points, _SPARSE_VALUE_COST)
            if queries is not None:
                queries = dense_within_budget(queries, _SPARSE_VALUE_COST)
        self._device, self._metric, self._points = device, metric, points
        self._variant = METRICS.index(metric.name)
        self._queries_are_points, self._diagonal = queries is None, diagonal
        self._queries = points if queries is None else queries
        self._all_points = ScanRange(stride=1, start=0, size=len(points))
        is_sparse = isinstance(points, CsrMatrix) or isinstance(queries, CsrMatrix)
        self._filter_is_exact = metric == PRECOMPUTED or is_sparse

    @cached_property
    def _filtered(self) -> tuple[Matrix, Matrix]:
        """The queries and points that the filter reads. For cosines and the sphere, of norm 1."""
        queries, points = self._queries, self._points
        if isinstance(queries, CsrMatrix) or isinstance(points, CsrMatrix):
            return queries, points
        if self._filter_is_exact or self._metric.name not in ("cosine", "haversine"):
            return queries, points
        convert = _normalize if self._metric.name == "cosine" else _on_the_sphere
        units = convert(self._device, points)
        return units if queries is points else convert(self._device, queries), units

    @cached_property
    def _half_points(self) -> HalfPoints | None:
        """The points in float16, if the tensor cores can filter them."""
        is_large = len(self._queries) * len(self._points) > MIN_HALF_PAIRS
        if self._filter_is_exact or not (is_large and self._metric.name in ("euclidean", "cosine")):
            return None
        points = cast("DeviceArray", self._filtered[1])
        scaling = HalfScaling.fit(self._device, points)
        return scaling and HalfPoints(self._device, scaling, points)

    def kneighbors_of_points(self, n_neighbors: int) -> Iterator[tuple[slice, Neighbors]]:
        """Yield each block of the points, with their nearest. A point is its own neighbour here."""
        for rows in blocks.row_blocks(len(self._points), 16 * n_neighbors):
            yield rows, self._kneighbors(n_neighbors, rows)

    def kneighbors(self, n_neighbors: int) -> Neighbors:
        """Return each query's nearest points, by distance and then by index."""
        rows = slice(0, len(self._queries))
        if not self._queries_are_points:
            return self._kneighbors(n_neighbors, rows)
        # As in scikit-learn: one more, less the point itself or, among its duplicates, the first.
        xp, found = self._device.xp, self._kneighbors(n_neighbors + 1, rows)
        own_rank = (found.indices == xp.arange(len(self._points))[:, None]).argmax(axis=1)
        is_before = xp.arange(n_neighbors) < own_rank[:, None]
        return Neighbors(*(xp.where(is_before, each[:, :-1], each[:, 1:]) for each in found))

    def nearest_in_other_component(
        self, components: DeviceArray, reduced_cores: DeviceArray
    ) -> Neighbors:
        """Return each point's nearest outside its component, by mutual reachability distance.

        Only the points that have their component's lightest edge are sure to get their nearest.
        """
        step = _BoruvkaStep(
            components, reduced_cores, self._device.xp.full(len(components), np.inf)
        )
        return self._filter_and_refine(1, slice(0, len(components)), step)

    def pairwise_distances(self) -> DeviceArray:
        """Return the float64 distances from every query to every point."""
        distances = self._device.xp.empty((len(self._queries), len(self._points)), np.float64)
        for rows in blocks.row_blocks(len(distances), 8 * len(self._points)):
            block = distances[rows]
            self._launch(_PAIRWISE_DISTANCES, block.size, self._exact_pairs(rows), block)
            self._device.wait()
        return distances

    def radius_masks(self, radius: float) -> Iterator[tuple[slice, DeviceArray]]:
        """Yield each block of queries, with an exact mask of the points within the radius."""
        xp, scan = self._device.xp, self._all_points
        reduced = float(self._metric.reduced(np.array(radius, np.float64)))
        for rows in blocks.row_blocks(len(self._queries), scan.size // 4 + TILE_ROWS):
            radii = xp.full((rows.stop - rows.start, 1), reduced)
            uncertain = None if self._filter_is_exact else self._empty_mask(rows, scan)
            mask = self._filter(rows, scan, radii, uncertain)
            if uncertain is not None:
                pairs, n_words = self._exact_pairs(rows), mask.shape[1]
                self._launch(
                    _REFINE_CANDIDATES, mask.size, pairs, reduced, n_words, uncertain, mask
                )
            yield rows, mask
            del mask, uncertain  # before the next are allocated
            self._device.wait()

    def radius_neighbors(self, radii: HostArray, *, sort: bool) -> RadiusNeighbors:
        """Return the points within one radius, or each query's own. `sort` orders by distance."""
        radii = np.broadcast_to(radii, len(self._queries))
        found = [
            self._radius_neighbors(rows, radii[rows], sort=sort)
            for rows in blocks.row_blocks(len(self._queries), len(self._points) // 8 + TILE_ROWS)
        ]
        return RadiusNeighbors(*map(np.concatenate, zip(*found, strict=True)))

    def _kneighbors(self, n_neighbors: int, rows: slice) -> Neighbors:
        if rows.stop - rows.start <= _FEW_QUERIES and n_neighbors <= WARP_SIZE:
            return self._kneighbors_of_few(n_neighbors, rows)
        return self._filter_and_refine(n_neighbors, rows, _BoruvkaStep())

    def _filter_and_refine(self, n_neighbors: int, queries: slice, step: _BoruvkaStep) -> Neighbors:
        xp, shape = self._device.xp, (queries.stop - queries.start, n_neighbors)
        found = Neighbors(xp.empty(shape, np.float64), xp.empty(shape, np.int64))
        components, lightest = step.components, step.lightest
        growth = _GROWTH if components is None else _GROWTH_BY_COMPONENT
        for block in blocks.row_blocks(shape[0], blocks.BLOCK_BYTES // _MAX_QUERIES):
            rows = slice(queries.start + block.start, queries.start + block.stop)
            pairs, coarse = self._exact_pairs(rows), self._half_filter(rows, n_neighbors)
            if coarse and components is not None:
                coarse.skip_own_components(components, rows)
            distances, indices = found.distances[block], found.indices[block]
            for scan in growing_ranges(pairs.n_points, pairs.n_queries, n_neighbors, growth):
                # Until a query has its neighbours, every point is a candidate.
                radii = distances if scan.start else None
                if scan.start and components is not None and lightest is not None:
                    radii = xp.take(lightest, components[rows])[:, None]
                mask = coarse.mask(scan, radii) if coarse and radii is not None else None
                if mask is None:
                    mask = self._filter(rows, scan, radii)
                    if pairs.n_queries * scan.size > _LONG_LAUNCH_PAIRS:
                        self._device.wait()
                self._launch(
                    _SELECT_K_NEAREST,
                    pairs.n_queries * WARP_SIZE,
                    *(pairs, scan, mask, mask.shape[1], step._replace(first_query=rows.start)),
                    *(n_neighbors, distances, indices),
                )
                del mask  # before the next is allocated
        return found

    def _half_filter(self, rows: slice, n_neighbors: int) -> HalfFilter | None:
        if self._half_points is None:
            return None
        queries, is_cosine = self._filtered[0][rows], self._metric.name == "cosine"
        assert not isinstance(queries, CsrMatrix)
        return HalfFilter(
            self._half_points, queries, of_unit_vectors=is_cosine, n_neighbors=n_neighbors
        )

    def _kneighbors_of_few(self, n_neighbors: int, rows: slice) -> Neighbors:
        xp, pairs = self._device.xp, self._exact_pairs(rows)

        def scan(kept: Neighbors | None, n_slices: int) -> Neighbors:
            shape = pairs.n_queries, n_slices * n_neighbors
            found = Neighbors(xp.empty(shape, np.float64), xp.empty(shape, np.int64))
            candidates = (*kept, kept.indices.shape[1]) if kept else (None, None, pairs.n_points)
            n_threads = pairs.n_queries * n_slices * BLOCK_THREADS
            self._launch(
                _SCAN_K_NEAREST, n_threads, pairs, *candidates, n_slices, n_neighbors, *found
            )
            return found

        n_slices = min(pairs.n_points // _SLICE_POINTS, _MAX_SLICES)
        return scan(scan(None, n_slices) if n_slices > 1 else None, 1)

    def _radius_neighbors(self, rows: slice, radii: HostArray, *, sort: bool) -> RadiusNeighbors:
        device, xp, pairs = self._device, self._device.xp, self._exact_pairs(rows)
        reduced = device.upload(self._metric.reduced(radii)[:, None])
        mask = self._filter(rows, self._all_points, reduced)
        counts = xp.empty(pairs.n_queries, np.int64)
        first_query = rows.start if self._queries_are_points else -1

        def launch(
            indptr: DeviceArray | None, distances: DeviceArray | None, indices: DeviceArray | None
        ) -> None:
            self._launch(
                _LIST_RADIUS_NEIGHBORS,
                pairs.n_queries * WARP_SIZE,
                *(pairs, reduced, mask, mask.shape[1], first_query),
                *(counts, indptr, int(sort), distances, indices),
            )

        launch(None, None, None)
        host_counts = device.download(counts)
        total = int(host_counts.sum())
        distances, indices = xp.empty(total, np.float64), xp.empty(total, np.int64)
        launch(device.upload(host_counts.cumsum() - host_counts), distances, indices)
        return RadiusNeighbors(host_counts, device.download(distances), device.download(indices))

    def _filter(
        self,
        rows: slice,
        scan: ScanRange,
        radii: DeviceArray | None,
        uncertain: DeviceArray | None = None,
    ) -> DeviceArray:
        """Return the mask of candidates. The first column of `radii` has the reduced radii."""
        pairs = self._pairs(*self._filtered, rows)
        mask = self._empty_mask(rows, scan)
        arguments = pairs, scan, radii, 0 if radii is None else radii.shape[1]
        if self._filter_is_exact:
            row_bytes = mask.nbytes // len(mask)
            self._launch(_FILTER_CANDIDATES_SPARSE, mask.nbytes, *arguments, row_bytes, mask)
        else:
            n_threads = -(-len(mask) // TILE_ROWS) * -(-scan.size // TILE_ROWS) * BLOCK_THREADS
            error = _error_bound(self._metric, self._points)
            self._launch(_FILTER_CANDIDATES, n_threads, *arguments, error, mask, uncertain)
        return mask

    def _empty_mask(self, rows: slice, scan: ScanRange) -> DeviceArray:
        n_words = -(-scan.size // TILE_ROWS) * TILE_ROWS // 32
        return self._device.xp.empty((rows.stop - rows.start, n_words), np.uint32)

    def _exact_pairs(self, rows: slice) -> _Pairs:
        return self._pairs(self._queries, self._points, rows)

    def _pairs(self, queries: Matrix, points: Matrix, rows: slice) -> _Pairs:
        return _Pairs(
            queries=matrix_view(queries[rows]),
            points=matrix_view(points),
            n_queries=rows.stop - rows.start,
            n_points=len(points),
            power=self._metric.power,
            diagonal=-1 if self._diagonal is None else self._diagonal + rows.start,
        )

    def _launch(self, kernel: Kernel, n_threads: int, *arguments: KernelArgument) -> None:
        form = kernel.variant(self._variant)
        self._device.launch(form, self._points.dtype, n_threads, *arguments)


def _normalize(device: Device, X: DeviceArray) -> DeviceArray:
    """Return a copy with rows of unit norm. Rows of zeros stay as they are."""
    xp = device.xp
    squares = squared_distances(device, X, xp.zeros((1, X.shape[1]), X.dtype))
    norms = xp.sqrt(squares + (squares == 0)).T
    return xp.divide(X, norms, out=xp.empty(X.shape, X.dtype))


def _on_the_sphere(device: Device, X: DeviceArray) -> DeviceArray:
    return unit_vectors(device, X).astype(X.dtype, copy=False)


def _error_bound(metric: Metric, points: Matrix) -> _ErrorBound:
    """Return the most that rounding adds to a sum: an epsilon a column, and some for powers."""
    limits, n_columns = np.finfo(points.dtype), points.shape[1]
    n_epsilons = n_columns + 128 + 2 * metric.power
    relative = math.expm1(min(n_epsilons * float(limits.eps), 700))
    if metric.name == "haversine":
        # Half a chord is off by under 4 epsilons, and (a + b)^2 <= 1.01 a^2 + 101 b^2.
        return _ErrorBound(1.01 * (1 + relative), offset=101 * (4 * float(limits.eps)) ** 2 + 1e-15)
    absolute = relative if metric.name == "cosine" else n_columns * limits.tiny
    return _ErrorBound(factor=1 + relative, offset=float(absolute))
