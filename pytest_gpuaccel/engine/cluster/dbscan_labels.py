"""DBSCAN's labels, by a union-find over the core samples, with no lists of neighbours.

A core sample has a weight of at least `min_samples` within `eps`, itself included. A cluster is a
connected component of core samples, with the border samples within `eps` of it. A border sample
joins the cluster with the earliest core sample, which is the one that scikit-learn expands first.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import RESIDENT_THREADS, WARP_SIZE, Kernel
from pytest_gpuaccel.engine.neighbors import TREE_METRICS, KdTree, Metric, Search, tree_for
from pytest_gpuaccel.engine.primitives.sparse import Matrix, matrix_view, take_rows

_FIND_CORE_SAMPLES = Kernel.for_module(__file__, "find_core_samples")
_UNION_CORE_SAMPLES = Kernel.for_module(__file__, "union_core_samples")
_FIND_ROOTS = Kernel.for_module(__file__, "find_roots")
_ASSIGN_BORDER_SAMPLES = Kernel.for_module(__file__, "assign_border_samples")
_DBSCAN_PRECOMPUTED = Kernel.for_module(__file__, "dbscan_precomputed")
_DBSCAN_TREE = Kernel.for_module(__file__, "dbscan_tree", len(TREE_METRICS))

# The stages of dbscan_precomputed.cu. dbscan_tree.cu has the same first two.
_FIND_CORES, _UNION, _PROPAGATE = range(3)
_ASSIGN_BORDERS = 2


class CoreCondition(NamedTuple):
    """What makes a sample a core sample. Without `weights`, each weighs 1."""

    eps: float
    weights: DeviceArray | None
    min_samples: float


class Clusters(NamedTuple):
    """DBSCAN's attributes of the same names."""

    core_sample_indices: HostArray
    labels: HostArray


def from_points(
    device: Device, metric: Metric, X: Matrix, condition: CoreCondition, diagonal: int | None
) -> Clusters:
    """Cluster the rows of `X`. `diagonal` is as for `Search`.

    Without a tree, one pass over all pairs unites the core samples. A second compares only the
    others with them.
    """
    if tree := tree_for(device, metric, X):
        reduced = float(metric.reduced(np.array(condition.eps)))
        return _from_tree(device, tree, condition._replace(eps=reduced))
    n_points = len(X)
    parents = device.xp.empty(n_points, np.int32)
    for rows, mask in Search(device, metric, X, diagonal=diagonal).radius_masks(condition.eps):
        n_queries, n_words = mask.shape
        block = mask, n_queries, n_words, rows.start, n_points
        density = condition.weights, condition.min_samples
        device.launch(_FIND_CORE_SAMPLES, None, n_queries * WARP_SIZE, *block, *density, parents)
        warps_per_row = -(-RESIDENT_THREADS // (WARP_SIZE * n_queries))
        threads_per_row = min(WARP_SIZE * warps_per_row, n_words)
        n_threads = n_queries * threads_per_row
        device.launch(_UNION_CORE_SAMPLES, None, n_threads, *block, threads_per_row, parents)
        del mask, block  # before the next is allocated
    roots = _find_roots(device, parents)
    is_core = device.download(roots) < n_points
    if is_core.any() and not is_core.all():
        cores, others = (device.upload(np.flatnonzero(each)) for each in (is_core, ~is_core))
        search = Search(device, metric, take_rows(X, cores), take_rows(X, others))
        for rows, mask in search.radius_masks(condition.eps):
            device.launch(
                _ASSIGN_BORDER_SAMPLES,
                None,
                mask.size,
                mask,
                *mask.shape,
                others[rows],
                cores,
                roots,
            )
            del mask
    return _number_clusters(is_core, device.download(roots))


def _from_tree(device: Device, tree: KdTree, condition: CoreCondition) -> Clusters:
    xp, order, n_points = device.xp, tree.partition.order, tree.points.size
    run = partial(tree.search, _DBSCAN_TREE, tree.points, *condition)
    parents, border_roots = xp.empty(n_points, np.int32), xp.empty(n_points, np.int32)
    run(_FIND_CORES, None, parents, None)
    first_cores = tree.partition.bounds_of(parents[order].astype(np.float64)[:, None]).lows
    run(_UNION, first_cores, parents, None)
    roots = _find_roots(device, parents)
    run(_ASSIGN_BORDERS, None, roots, border_roots)
    return _number_clusters(device.download(roots < n_points), device.download(border_roots))


def from_distances(device: Device, distances: Matrix, condition: CoreCondition) -> Clusters:
    """Cluster by precomputed distances, which need not be symmetric.

    A point belongs to the first core sample that reaches it, even where it does not reach back.
    """
    xp, n_points, view = device.xp, len(distances), matrix_view(distances)

    def launch(stage: int, *state: DeviceArray | None) -> None:
        arguments = view, *condition, stage, *state
        device.launch(_DBSCAN_PRECOMPUTED, distances.dtype, n_points * WARP_SIZE, *arguments)

    parents = xp.empty(n_points, np.int32)
    launch(_FIND_CORES, parents, None, None)
    launch(_UNION, parents, None, None)
    roots = _find_roots(device, parents)
    min_roots = roots.copy()
    while True:
        changed = xp.zeros(1, np.int32)
        launch(_PROPAGATE, roots, min_roots, changed)
        if not device.download(changed)[0]:
            break
    host_roots = device.download(roots)
    is_core = host_roots < n_points
    representatives = np.where(is_core, host_roots, np.arange(n_points))
    return _number_clusters(is_core, device.download(min_roots)[representatives])


def _find_roots(device: Device, parents: DeviceArray) -> DeviceArray:
    roots = device.xp.empty_like(parents)
    device.launch(_FIND_ROOTS, None, len(parents), parents, len(parents), roots)
    return roots


def _number_clusters(is_core: HostArray, roots: HostArray) -> Clusters:
    """Number them in the order of their roots. The root of noise is the number of points."""
    label_of_root = np.append(np.cumsum(roots == np.arange(len(roots)), dtype=np.intp) - 1, [-1])
    return Clusters(np.flatnonzero(is_core), label_of_root[roots])
