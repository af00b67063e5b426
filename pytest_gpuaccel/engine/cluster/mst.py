"""HDBSCAN's minimum spanning tree, with its edges in the order that scikit-learn finds them.

With core(a) the distance from a to its `min_samples`-th nearest point, itself included, an edge's
weight is the mutual reachability distance

    w(a, b) = max(core(a) / core_alpha, core(b) / core_alpha, d(a, b) / alpha)

Many edges tie, each at one point's core distance, and their order decides the clusters. So the
last step is always Prim's algorithm, as in scikit-learn. On many points it is given only the edges
that it could choose: those of Boruvka's tree, and those to each point's neighbours.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.cluster.prim import SpanningTree, prim_on_all_pairs, prim_on_graph
from pytest_gpuaccel.engine.neighbors import (
    PRECOMPUTED,
    Metric,
    Neighbors,
    Search,
    search_for,
    undirected_graph,
)
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix

# Up to so many points, all the distances fit one block of memory, and Prim's gets them all.
ALL_PAIRS_POINTS = 4096
_MAX_NEIGHBOR_EDGES = 1 << 22
# One for the core distances, and one for each of Boruvka's rounds.
_USUAL_SEARCHES = 8
# How far a core distance can move, on its way to a reduced distance and back.
_ROUNDING = 1 + 16 * np.finfo(np.float64).eps


class MutualReachability(NamedTuple):
    """The parameters of the edges' weights."""

    min_samples: int
    alpha: float
    core_alpha: float


def minimum_spanning_tree(
    device: Device, metric: Metric, X: Matrix, reachability: MutualReachability
) -> SpanningTree:
    """Return the tree over the rows of `X`, which are points or precomputed distances."""
    if metric != PRECOMPUTED and len(X) <= ALL_PAIRS_POINTS:
        metric, X = PRECOMPUTED, Search(device, metric, X).pairwise_distances()
    xp, n_points = device.xp, len(X)
    min_samples, alpha, core_alpha = reachability
    n_kept = 0 if metric == PRECOMPUTED else min(min_samples, _MAX_NEIGHBOR_EDGES // n_points)
    search = search_for(device, metric, X, n_searches=_USUAL_SEARCHES)
    core_distances, neighbors = _core_distances(device, search, n_points, min_samples, n_kept)
    core_distances /= core_alpha
    if metric == PRECOMPUTED:
        assert not isinstance(X, CsrMatrix)
        return prim_on_all_pairs(device, X, core_distances, alpha)
    rounds = _boruvka(device, metric, search, core_distances * alpha)
    sources, targets, distances = map(np.concatenate, zip(*rounds, strict=True))
    tree_edges = map(device.upload, (sources, targets, distances))
    neighbor_edges = (
        xp.repeat(xp.arange(n_points), n_kept),
        neighbors.indices.ravel(),
        neighbors.distances.ravel(),
    )
    edges = (xp.concatenate(each) for each in zip(neighbor_edges, tree_edges, strict=True))
    graph = undirected_graph(device, n_points, *edges, sum_duplicates=False)
    larger_core = np.maximum(core_distances[sources], core_distances[targets])
    weights = np.maximum(larger_core, distances / alpha)
    return prim_on_graph(device, graph, core_distances, alpha, weights)


def _core_distances(
    device: Device, search: Search, n_points: int, min_samples: int, n_kept: int
) -> tuple[HostArray, Neighbors]:
    """Return them, with the first `n_kept` neighbours. A point is its own first neighbour."""
    xp, core_distances = device.xp, np.empty(n_points)
    kept = Neighbors(xp.empty((n_points, n_kept)), xp.empty((n_points, n_kept), np.int64))
    for rows, found in search.kneighbors_of_points(min_samples):
        core_distances[rows] = device.download(found.distances[:, -1])
        kept.distances[rows], kept.indices[rows] = (each[:, :n_kept] for each in found)
        del found  # before the next are allocated
    return core_distances, kept


def _boruvka(
    device: Device, metric: Metric, search: Search, core_distances: HostArray
) -> Iterator[tuple[HostArray, HostArray, HostArray]]:
    """Yield, for each round, the ends and the distance of each component's lightest edge out."""
    n_components = n_points = len(core_distances)
    xp, cores = device.xp, device.upload(metric.reduced(core_distances))
    components = xp.arange(n_points, dtype=np.int32)
    while n_components > 1:
        found = search.nearest_in_other_component(components, cores)
        weights, (sources, targets, neighbors) = _lightest_edges(
            device, components, n_components, found
        )
        # Where a core distance is the weight, the distance must not spoil the tie by its rounding.
        larger_core = np.maximum(core_distances[sources], core_distances[targets])
        yield sources, targets, np.where(weights <= larger_core * _ROUNDING, 0, weights)
        indptr = np.arange(n_components + 1, dtype=np.int32)
        links = np.ones(n_components), neighbors.astype(np.int32), indptr
        n_components, merged = connected_components(sparse.csr_array(links, (n_components,) * 2))
        components = xp.take(device.upload(merged.astype(np.int32)), components)


def _lightest_edges(
    device: Device, components: DeviceArray, n_components: int, found: Neighbors
) -> tuple[HostArray, HostArray]:
    """Return each component's least weight, and that edge's ends and the component it leads to."""
    xp, n_points = device.xp, len(components)
    # By their bits, which order as they do, since CuPy's `minimum.at` rounds float64 to float32.
    weights, least = (
        each.view(np.uint64) for each in (found.distances.ravel(), xp.full(n_components, np.inf))
    )
    sources = xp.full(n_components, n_points, np.int32)
    scatter_min = cast("Any", xp.minimum).at
    scatter_min(least, components, weights)
    points = xp.arange(n_points, dtype=np.int32)
    is_lightest = weights == xp.take(least, components)
    scatter_min(sources, components, xp.where(is_lightest, points, np.int32(n_points)))
    targets = xp.take(found.indices[:, 0], sources).astype(np.int32)
    ends = xp.stack([sources, targets, xp.take(components, targets)])
    return device.download(least).view(np.float64), device.download(ends).astype(np.int64)
