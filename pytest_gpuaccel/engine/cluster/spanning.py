"""HDBSCAN's minimum spanning tree, with its edges in the order that scikit-learn finds them.

Many edges tie, each as long as one point's core distance, and their order decides the clusters.
So Prim's algorithm has the last word, as in scikit-learn. On many points it is given only the edges
that it could choose: those of Boruvka's tree, and those to each point's neighbours.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.neighbors import PRECOMPUTED, Metric, Neighbors, Search, undirected
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import Matrix, csr_arrays

_GROW_TREE = Kernel.for_module(__file__, "grow_tree")

# Up to so many points, all the distances fit one block of memory, and Prim gets them all.
ALL_PAIRS_POINTS = 4096
_MAX_NEIGHBOR_EDGES = 1 << 22
# Steps times points, in a launch that Ctrl-C must wait for.
_LAUNCH_WORK = 1 << 29
# How far a core distance can move, on its way to a reduced distance and back.
_ROUNDING = 1 + 16 * np.finfo(np.float64).eps


class Reachability(NamedTuple):
    """An edge is its distance over `alpha`, or either end's core distance over `core_alpha`."""

    min_samples: int
    alpha: float
    core_alpha: float


class Tree(NamedTuple):
    # The points as they join it; and for each but the first, its edge's other end and length.
    order: HostArray
    sources: HostArray
    lengths: HostArray


def spanning_tree(device: Device, metric: Metric, X: Matrix, reach: Reachability) -> Tree:
    if metric != PRECOMPUTED and len(X) <= ALL_PAIRS_POINTS:
        metric, X = PRECOMPUTED, Search(device, metric, X).distances()
    xp, points = device.xp, len(X)
    kept = 0 if metric == PRECOMPUTED else min(reach.min_samples, _MAX_NEIGHBOR_EDGES // points)
    cores, near = _cores_and_neighbors(device, metric, X, reach.min_samples, kept)
    cores /= reach.core_alpha
    if metric == PRECOMPUTED:
        return _prim(device, X, cores, reach.alpha)
    rounds = _boruvka(device, Search(device, metric, X), cores * reach.alpha)
    bridges = (device.upload(np.concatenate(each)) for each in zip(*rounds, strict=True))
    to_neighbors = xp.repeat(xp.arange(points), kept), near.indices.ravel(), near.distances.ravel()
    edges = (xp.concatenate(each) for each in zip(to_neighbors, bridges, strict=True))
    return _prim(device, undirected(device, points, *edges, add=False), cores, reach.alpha)


def _cores_and_neighbors(
    device: Device, metric: Metric, X: Matrix, min_samples: int, kept: int
) -> tuple[HostArray, Neighbors]:
    """A point is its own first neighbour."""
    xp, cores = device.xp, np.empty(len(X))
    near = Neighbors(xp.empty((len(X), kept)), xp.empty((len(X), kept), np.int64))
    for rows in row_blocks(len(X), 16 * min_samples):
        found = Search(device, metric, X, X[rows]).nearest(min_samples)
        cores[rows] = device.download(found.distances[:, -1])
        near.distances[rows], near.indices[rows] = (each[:, :kept] for each in found)
        del found  # before the next are allocated
    return cores, near


def _boruvka(device: Device, search: Search, floors: HostArray) -> Iterator[tuple[HostArray, ...]]:
    """In each round, each group's shortest edge out: its ends, and their distance."""
    count, groups = len(floors), np.arange(len(floors), dtype=np.int32)
    while count > 1:
        found = search.nearest_outside(device.upload(groups), floors)
        lengths, targets = (device.download(each)[:, 0] for each in found)
        shortest = np.full(count, np.inf)
        np.minimum.at(shortest, groups, lengths)
        tied = np.flatnonzero(lengths == shortest[groups])
        tails = np.full(count, len(groups))
        np.minimum.at(tails, groups[tied], tied)
        heads, lengths = targets[tails], lengths[tails]
        # Where a floor decided, the distance does not matter, and must not spoil the tie.
        is_floor = lengths <= np.maximum(floors[tails], floors[heads]) * _ROUNDING
        yield tails, heads, np.where(is_floor, 0, lengths)
        links = np.ones(count), groups[heads], np.arange(count + 1, dtype=np.int32)
        count, merged = connected_components(sparse.csr_array(links, (count, count)))
        groups = merged[groups]


def _prim(device: Device, distances: Matrix, cores: HostArray, alpha: float) -> Tree:
    xp, points = device.xp, len(cores)
    graph = *csr_arrays(distances), points, device.upload(cores), alpha
    keys, lengths = xp.full(points, np.inf), xp.empty(points - 1)
    sources, order = xp.zeros(points, np.int32), xp.zeros(points, np.int32)
    most = max(_LAUNCH_WORK // points, 1)
    for first in range(0, points - 1, most):
        arguments = *graph, first, min(most, points - 1 - first), keys, sources, order, lengths
        device.launch(_GROW_TREE, distances.dtype, BLOCK_THREADS, *arguments)
        device.wait()
    order = device.download(order)
    return Tree(order, device.download(sources)[order[1:]], device.download(lengths))
