"""Exact searches with a k-d tree, for many points in few columns, and the choice of a search."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.neighbors.inputs import check_columns
from pytest_gpuaccel.engine.neighbors.kd_tree import QUERIES_PER_LAUNCH, TREE_METRICS, KdTree
from pytest_gpuaccel.engine.neighbors.metrics import Metric
from pytest_gpuaccel.engine.neighbors.search import Neighbors, RadiusNeighbors, Search
from pytest_gpuaccel.engine.primitives.csr_structure import offsets_of
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix

_K_NEAREST, _RADIUS_NEIGHBORS, _OTHER_COMPONENT = (
    Kernel.for_module(__file__, name, len(TREE_METRICS))
    for name in ("tree_k_nearest", "tree_radius_neighbors", "tree_other_component")
)

# Brute force is done with fewer pairs before a tree is built. Past so many columns, one query's
# search takes longer than that, and twice as long with each further column.
MIN_TREE_PAIRS = 1 << 31
_QUICK_COLUMNS = 5
# A thread takes a query, so fewer would leave most of the GPU idle.
_MIN_TREE_QUERIES = 4096
# A query visits about twice as many points with each column, and a visit costs many pairs.
_POINTS_PER_CORNER = 512


def tree_for(
    device: Device,
    metric: Metric,
    points: Matrix,
    queries: Matrix | None = None,
    n_searches: int = 1,
) -> KdTree | None:
    """Return an index of the points, if that is quicker for these queries than brute force."""
    if isinstance(points, CsrMatrix) or isinstance(queries, CsrMatrix):
        return None
    n_queries = len(points if queries is None else queries)
    is_quicker = (
        n_queries >= _MIN_TREE_QUERIES
        and n_searches * n_queries * len(points) >> max(points.shape[1] - _QUICK_COLUMNS, 0)
        >= MIN_TREE_PAIRS
        and len(points) >> points.shape[1] >= _POINTS_PER_CORNER
    )
    if not (is_quicker and metric.name in TREE_METRICS):
        return None
    check_columns(metric, points)
    return KdTree(device, metric, points)


def search_for(
    device: Device,
    metric: Metric,
    points: Matrix,
    queries: Matrix | None = None,
    diagonal: int | None = None,
    *,
    n_searches: int = 1,
) -> Search:
    """Return the quicker kind of search. Both give the very same results."""
    tree = tree_for(device, metric, points, queries, n_searches)
    if tree is None:
        return Search(device, metric, points, queries, diagonal)
    return _TreeSearch(tree, device, metric, points, queries)


class _TreeSearch(Search):
    def __init__(
        self, tree: KdTree, device: Device, metric: Metric, points: Matrix, queries: Matrix | None
    ) -> None:
        super().__init__(device, metric, points, queries)
        self._tree = tree

    def nearest_in_other_component(
        self, components: DeviceArray, reduced_cores: DeviceArray
    ) -> Neighbors:
        xp, tree = self._device.xp, self._tree
        order, n_points = tree.partition.order, len(self._points)
        columns = (
            components[order].astype(np.float64),
            reduced_cores[order],
            order.astype(np.float64),
        )
        labels = xp.ascontiguousarray(xp.stack(columns, axis=1))
        extremes, lightest = tree.partition.bounds_of(labels), xp.full(n_points, np.inf)
        found = Neighbors(xp.empty((n_points, 1)), xp.empty((n_points, 1), np.int64))
        for first, block in tree.blocks(tree.points):
            tree.launch(_OTHER_COMPONENT, block, labels, *extremes, first, lightest, *found)
        return found

    def radius_neighbors(self, radii: HostArray, *, sort: bool) -> RadiusNeighbors:
        n_queries = len(self._queries)
        radii = np.broadcast_to(radii, n_queries)
        blocks = (slice(i, i + QUERIES_PER_LAUNCH) for i in range(0, n_queries, QUERIES_PER_LAUNCH))
        found = [self._radius_neighbors(rows, radii[rows], sort=sort) for rows in blocks]
        return RadiusNeighbors(*map(np.concatenate, zip(*found, strict=True)))

    def _radius_neighbors(self, rows: slice, radii: HostArray, *, sort: bool) -> RadiusNeighbors:
        device, xp, tree = self._device, self._device.xp, self._tree
        assert not isinstance(self._queries, CsrMatrix)
        queries = tree.as_queries(self._queries[rows])
        counts = xp.empty(queries.size, np.int64)
        first_query = rows.start if self._queries_are_points else -1
        given = queries, device.upload(self._metric.reduced(radii)), first_query, counts
        tree.search(_RADIUS_NEIGHBORS, *given, None, 0, None, None)
        host_counts = device.download(counts)
        total = int(host_counts.sum())
        distances, indices = xp.empty(total, np.float64), xp.empty(total, np.int64)
        indptr = offsets_of(device, counts)
        tree.search(_RADIUS_NEIGHBORS, *given, indptr, int(sort), distances, indices)
        return RadiusNeighbors(host_counts, device.download(distances), device.download(indices))

    def _kneighbors(self, n_neighbors: int, rows: slice) -> Neighbors:
        xp, tree, shape = self._device.xp, self._tree, (rows.stop - rows.start, n_neighbors)
        assert not isinstance(self._queries, CsrMatrix)
        are_all_points = self._queries_are_points and shape[0] == len(self._points)
        queries = tree.points if are_all_points else tree.as_queries(self._queries[rows])
        found = Neighbors(xp.empty(shape, np.float64), xp.empty(shape, np.int64))
        tree.search(_K_NEAREST, queries, tree.first_points, n_neighbors, *found)
        return found
