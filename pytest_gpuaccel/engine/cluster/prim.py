"""Prim's algorithm from point 0, with scikit-learn's order among edges of equal weight.

Its steps follow one another, but on a graph most of them can run side by side. Take the components
that the edges under some weight connect. Once Prim's has entered one, it adds all of it before any
heavier edge, in an order that depends only on the point of entry. So a first pass, with each
component as one node, finds their order and those points, and a second runs them all at once.

That leaves a long run where one component is large. But from any step on, Prim's completes the
components of its last point one after another, under rising weights. So after a few steps, which
lead into the dense middle, what each of those components adds to the last is a run of its own.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, WARP_SIZE, Kernel
from pytest_gpuaccel.engine.primitives.csr_structure import row_of_each_value
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix

_PRIM_MST = Kernel.for_module(__file__, "prim_mst")
_PRIM_MST_SPARSE = Kernel.for_module(__file__, "prim_mst_sparse")
_UNION_LIGHT_EDGES = Kernel.for_module(__file__, "union_light_edges")
_FIND_ROOTS = Kernel.for_module(__file__, "find_roots")

# The most steps times points in one launch, which Ctrl-C must wait for.
_LAUNCH_WORK = 1 << 27
# As in prim_mst_sparse.cu.
_MAX_LEVELS = 7
_ARC = np.dtype([("weight", np.float64), ("point", np.int32), ("node", np.int32)])
# The shares of the tree's edges that it tries to leave to the first pass.
_HEAVY_SHARES = 1 / 128, 1 / 16, 1 / 4, 1 / 2
# Past so many points, a component takes its first steps and then the rest in so many runs.
MAX_SERIAL_POINTS, _FIRST_STEPS, _N_BANDS = 2048, 255, 16


class SpanningTree(NamedTuple):
    """The points in the order that they were added, and the edge that added each but the first."""

    order: HostArray
    sources: HostArray
    weights: HostArray


class _PrimState(NamedTuple):
    """The struct in prim_mst.cu."""

    keys: DeviceArray
    sources: DeviceArray
    order: DeviceArray
    weights: DeviceArray


class _Graphs(NamedTuple):
    """The struct in prim_mst_sparse.cu."""

    n_graphs: int
    offsets: DeviceArray
    begins: DeviceArray
    ends: DeviceArray
    weights: DeviceArray
    points: DeviceArray
    nodes: DeviceArray


class _Arcs(NamedTuple):
    sources: DeviceArray
    targets: DeviceArray
    weights: DeviceArray


def prim_on_all_pairs(
    device: Device, distances: DeviceArray, core_distances: HostArray, alpha: float
) -> SpanningTree:
    """Return the tree of the mutual reachability distances."""
    xp, n_points = device.xp, len(core_distances)
    given = distances, n_points, device.upload(core_distances), alpha
    state = _PrimState(
        keys=xp.full(n_points, np.inf),
        sources=xp.zeros(n_points, np.int32),
        order=xp.zeros(n_points, np.int32),
        weights=xp.empty(n_points - 1),
    )
    max_steps = max(_LAUNCH_WORK // n_points, 1)
    for first_step in range(0, n_points - 1, max_steps):
        steps = first_step, min(max_steps, n_points - 1 - first_step)
        device.launch(_PRIM_MST, distances.dtype, BLOCK_THREADS, *given, *steps, state)
        device.wait()
    order = device.download(state.order)
    sources = device.download(state.sources)[order[1:]]
    return SpanningTree(order, sources, device.download(state.weights))


def prim_on_graph(
    device: Device,
    distances: CsrMatrix,
    core_distances: HostArray,
    alpha: float,
    tree_weights: HostArray,
) -> SpanningTree:
    """As `prim_on_all_pairs`, for a connected graph. `tree_weights` are about those of its tree."""
    xp, n_points, targets = device.xp, len(core_distances), distances.indices
    sources = row_of_each_value(device, distances.indptr, len(targets))
    cores = device.upload(core_distances)
    weights = xp.maximum(xp.maximum(cores[sources], cores[targets]), distances.values / alpha)
    arcs = _Arcs(sources.astype(np.int32), targets, weights)
    ascending = np.sort(tree_weights)
    components = _light_components(device, arcs, n_points, ascending)
    entries = _order_of_components(device, arcs, components)
    # Numbered in their order from here on.
    ranks = np.empty(len(entries), np.int32)
    ranks[entries["node"]] = np.arange(len(entries))
    components = ranks[components]
    sizes = np.bincount(components)
    n_steps = _FIRST_STEPS if sizes.max() > MAX_SERIAL_POINTS else n_points
    taken = _order_within(device, arcs, distances.indptr, components, sizes, entries, n_steps)
    if sizes.max() > n_steps + 1:
        _finish_in_bands(device, arcs, components, sizes, ascending, taken)
    order = np.ascontiguousarray(taken["point"])
    return SpanningTree(order, _sources(device, arcs, taken)[order[1:]], taken["weight"][1:])


def _roots(
    device: Device, arcs: _Arcs, n_points: int, ascending: HostArray, shares: Iterable[float]
) -> DeviceArray:
    """Return each point's component under each weight with a share of the tree's edges below it."""
    xp, n_arcs, roots = device.xp, len(arcs.weights), []
    parents = xp.arange(n_points, dtype=np.int32)
    for share in sorted(shares):
        limit = float(ascending[int(len(ascending) * share)])
        roots.append(xp.empty(n_points, np.int32))
        device.launch(_UNION_LIGHT_EDGES, None, n_arcs, *arcs, n_arcs, limit, parents)
        device.launch(_FIND_ROOTS, None, n_points, parents, n_points, roots[-1])
    return xp.stack(roots)


def _light_components(
    device: Device, arcs: _Arcs, n_points: int, ascending: HostArray
) -> HostArray:
    """Return each point's component, under the weight that leaves the fewest steps in a row."""
    roots = _roots(device, arcs, n_points, ascending, (1 - share for share in _HEAVY_SHARES))
    choices = [(each, np.bincount(each)) for each in device.download(roots)]
    # A large component's steps count for less, since many of them can run in bands.
    best, sizes = min(choices, key=lambda choice: np.count_nonzero(choice[1]) + choice[1].max() / 3)
    return (np.cumsum(sizes > 0, dtype=np.int32) - 1)[best]


def _order_of_components(device: Device, arcs: _Arcs, components: HostArray) -> HostArray:
    """Return the arcs that enter the components, in order. Point 0 is in the first."""
    n_components, of_point = int(components.max()) + 1, device.upload(components)
    if n_components == 1:
        return np.zeros(1, _ARC)
    starts, ends = of_point[arcs.sources], of_point[arcs.targets]
    given = _by_node(device, arcs, starts != ends, starts, ends, n_components)
    return _run(device, np.array([n_components]), np.zeros(1, _ARC), n_components, *given)


def _order_within(
    device: Device,
    arcs: _Arcs,
    indptr: DeviceArray,
    components: HostArray,
    sizes: HostArray,
    entries: HostArray,
    n_steps: int,
) -> HostArray:
    """Return the arc that adds each point, in order, for each component's first steps."""
    xp = device.xp
    # Each component's nodes are adjacent.
    points = xp.argsort(device.upload(components))
    nodes = xp.empty(len(components), np.int32)
    nodes[points] = xp.arange(len(components), dtype=np.int32)
    firsts, entry_points = entries.copy(), entries["point"]
    entry_nodes = device.download(nodes).take(entry_points)
    firsts["node"] = entry_nodes
    given = indptr[points], indptr[1:][points], arcs.weights, arcs.targets, nodes[arcs.targets]
    return _run(device, sizes, firsts, n_steps, *given)


def _finish_in_bands(
    device: Device,
    arcs: _Arcs,
    components: HostArray,
    sizes: HostArray,
    ascending: HostArray,
    taken: HostArray,
) -> None:
    """Fill in the rest of `taken`. A run's first node stands for all that comes before the run."""
    xp, n_points, starts = device.xp, len(components), sizes.cumsum() - sizes
    is_filled = np.arange(n_points) - starts.repeat(sizes) <= _FIRST_STEPS
    n_taken = np.minimum(sizes - 1, _FIRST_STEPS)
    last = taken["point"].take(starts + n_taken)
    roots = _roots(device, arcs, n_points, ascending, np.arange(1, _N_BANDS) / _N_BANDS)
    bands = (roots != xp.take(roots, device.upload(last[components]), axis=1)).sum(axis=0)
    # Within a component, the points that are in the tree come first.
    runs = components * np.int64(_N_BANDS + 1) + device.download(bands) + 1
    runs[taken["point"][is_filled]] = components[taken["point"][is_filled]] * np.int64(_N_BANDS + 1)
    left = np.flatnonzero(runs % (_N_BANDS + 1))
    left = left[device.download(xp.argsort(device.upload(runs[left])))]
    is_first = np.diff(runs[left], prepend=-1) > 0
    firsts, numbers = np.zeros(is_first.sum(), _ARC), is_first.cumsum()
    firsts["node"] = np.flatnonzero(is_first) + np.arange(len(firsts))
    # Each point's own node, and the first of its run.
    nodes = np.full((2, n_points), -1, np.int32)
    nodes[:, left] = np.arange(len(left)) + numbers, firsts["node"][numbers - 1]

    (own, first), run_of = device.upload(nodes), device.upload(runs)
    before, after, ends = run_of[arcs.sources], run_of[arcs.targets], own[arcs.targets]
    is_kept = (
        (ends >= 0) & (before <= after) & (before // (_N_BANDS + 1) == after // (_N_BANDS + 1))
    )
    origins = xp.where(before == after, own[arcs.sources], first[arcs.targets])
    n_nodes = len(left) + len(firsts)
    given = _by_node(device, arcs, is_kept, origins, ends, n_nodes)
    found = _run(device, np.diff(firsts["node"], append=n_nodes), firsts, n_nodes, *given)
    taken[~is_filled] = np.delete(found, firsts["node"])


def _by_node(
    device: Device,
    arcs: _Arcs,
    is_kept: DeviceArray,
    starts: DeviceArray,
    ends: DeviceArray,
    n_nodes: int,
) -> tuple[DeviceArray, ...]:
    """Return the arrays of `_Graphs` for the kept arcs, given the nodes at their two ends."""
    xp, kept = device.xp, device.xp.flatnonzero(is_kept)
    kept = kept[xp.argsort(starts[kept])]
    indptr = xp.searchsorted(starts[kept], xp.arange(n_nodes + 1, dtype=np.int32))
    return indptr[:-1], indptr[1:], arcs.weights[kept], arcs.targets[kept], ends[kept]


def _run(
    device: Device, sizes: HostArray, firsts: HostArray, n_steps: int, *arcs: DeviceArray
) -> HostArray:
    """Run up to so many steps on graphs of these sizes, each from the node of its first arc."""
    offsets = np.append(0, sizes.cumsum())
    taken = np.zeros(offsets[-1], _ARC)
    taken[offsets[:-1]] = firsts
    on_device = device.upload(taken.view(np.int64))
    n_places = len(taken) + len(taken) // (WARP_SIZE - 1) + _MAX_LEVELS * len(sizes)
    tournaments = device.xp.empty((n_places, 2), np.int64)
    graphs = _Graphs(len(sizes), device.upload(offsets), *arcs)
    # A step on a graph costs no more as the nodes grow.
    max_steps = max(_LAUNCH_WORK // min(len(taken), 1 << 12), 1)
    n_steps = min(n_steps, int(sizes.max()) - 1)
    for first_step in range(0, n_steps, max_steps):
        steps = first_step, min(max_steps, n_steps - first_step)
        device.launch(
            _PRIM_MST_SPARSE, None, len(sizes) * WARP_SIZE, graphs, *steps, tournaments, on_device
        )
        device.wait()
    return device.download(on_device).view(_ARC)


def _sources(device: Device, arcs: _Arcs, taken: HostArray) -> HostArray:
    """Return for each point the first that was added of those with its lightest arc to it."""
    xp, n_points = device.xp, len(taken)
    steps, keys = np.empty(n_points, np.int32), np.empty(n_points)
    steps[taken["point"]], keys[taken["point"]] = np.arange(n_points), taken["weight"]
    is_lightest = arcs.weights == device.upload(keys)[arcs.targets]
    earliest = xp.full(n_points, n_points - 1, np.int32)
    at_step = xp.where(is_lightest, device.upload(steps)[arcs.sources], np.int32(n_points - 1))
    cast("Any", xp.minimum).at(earliest, arcs.targets, at_step)
    return taken["point"][device.download(earliest)]
