"""DBSCAN's clusters: sets of core points that reach each other, and the points on their borders."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import RESIDENT_THREADS, WARP_THREADS, Kernel
from pytest_gpuaccel.engine.neighbors import Metric, Search
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays

_FIND_CORES = Kernel.for_module(__file__, "find_cores")
_JOIN_CORES = Kernel.for_module(__file__, "join_cores")
_FIND_ROOTS = Kernel.for_module(__file__, "find_roots")
_ADOPT_BORDERS = Kernel.for_module(__file__, "adopt_borders")
_WALK_GRAPH = Kernel.for_module(__file__, "walk_graph")

# As walk_graph.cu numbers them.
_WEIGH, _JOIN, _SPREAD = range(3)


class Density(NamedTuple):
    """What makes a core: points of `least` weight in all, within `radius`."""

    radius: float
    weights: DeviceArray
    least: float


class Clusters(NamedTuple):
    cores: HostArray
    labels: HostArray


def among_points(
    device: Device, metric: Metric, X: Matrix, density: Density, diagonal: int | None
) -> Clusters:
    """One pass over all pairs joins the cores. A second sets only the other points against them."""
    points = len(X)
    parents = device.xp.empty(points, np.int32)
    for rows, marks in Search(device, metric, X, diagonal=diagonal).marks_within(density.radius):
        block, queries = (marks, *marks.shape, rows.start, points), len(marks)
        weighing = density.weights, density.least, parents
        device.launch(_FIND_CORES, None, queries * WARP_THREADS, *block, *weighing)
        lanes = min(WARP_THREADS * -(-RESIDENT_THREADS // (WARP_THREADS * queries)), marks.shape[1])
        device.launch(_JOIN_CORES, None, queries * lanes, *block, lanes, parents)
        del marks, block  # before the next are allocated
    roots = _roots(device, parents)
    is_core = device.download(roots) < points
    if is_core.any() and not is_core.all():
        cores, others = (device.upload(np.flatnonzero(each)) for each in (is_core, ~is_core))
        search = Search(device, metric, _rows_of(X, cores), _rows_of(X, others))
        for rows, marks in search.marks_within(density.radius):
            arguments = marks, *marks.shape, others[rows], cores, roots
            device.launch(_ADOPT_BORDERS, None, marks.size, *arguments)
            del marks, arguments
    return _numbered(is_core, device.download(roots))


def in_graph(device: Device, distances: Matrix, density: Density) -> Clusters:
    """A point belongs to the first core that reaches it, even where it does not reach back."""
    xp, points = device.xp, len(distances)

    def walk(stage: int, *state: DeviceArray) -> None:
        arguments = *csr_arrays(distances), points, *density, stage, *state
        device.launch(_WALK_GRAPH, distances.dtype, points * WARP_THREADS, *arguments)

    parents = xp.empty(points, np.int32)
    walk(_WEIGH, parents, None, None)
    walk(_JOIN, parents, None, None)
    roots = _roots(device, parents)
    least = roots.copy()
    while True:
        changed = xp.zeros(1, np.int32)
        walk(_SPREAD, roots, least, changed)
        if not device.download(changed)[0]:
            break
    roots = device.download(roots)
    is_core = roots < points
    return _numbered(is_core, device.download(least)[np.where(is_core, roots, np.arange(points))])


def _roots(device: Device, parents: DeviceArray) -> DeviceArray:
    roots = device.xp.empty_like(parents)
    device.launch(_FIND_ROOTS, None, len(parents), parents, len(parents), roots)
    return roots


def _numbered(is_core: HostArray, roots: HostArray) -> Clusters:
    """In the order of their first cores. The root of noise is the number of points."""
    numbers = np.append(np.cumsum(roots == np.arange(len(roots)), dtype=np.intp) - 1, -1)
    return Clusters(np.flatnonzero(is_core), numbers[roots])


def _rows_of(X: Matrix, chosen: DeviceArray) -> Matrix:
    if not isinstance(X, CsrMatrix):
        return X[chosen]
    device, xp = X.device, X.device.xp
    sizes = device.download(X.indptr[chosen + 1] - X.indptr[chosen])
    starts, places = device.upload(np.append(0, sizes.cumsum())), xp.arange(int(sizes.sum()))
    places += (X.indptr[chosen] - starts[:-1])[xp.searchsorted(starts[1:], places, side="right")]
    shape = len(chosen), X.shape[1]
    return CsrMatrix(device, X.values[places], X.indices[places], starts, shape, int(sizes.max()))
