"""The merges of Ward's, complete and average linkage, from a matrix of all the distances.

Under these linkages, two clusters that are each other's only nearest merge sooner or later,
whatever else merges first. So a round merges all such reciprocal pairs at once. Where distances
tie, the tree depends on the order of the merges, and only SciPy's own order gives scikit-learn's.
That is the nearest-neighbour chain, whose steps follow one another in one thread block.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, WARP_SIZE, Kernel
from pytest_gpuaccel.engine.primitives.blocks import row_blocks

# As linkage.cuh numbers them.
LINKAGES = ("ward", "complete", "average")
_NN_CHAIN = Kernel.for_module(__file__, "nn_chain", len(LINKAGES))
_MERGE_RECIPROCAL = Kernel.for_module(__file__, "merge_reciprocal", len(LINKAGES))

# Up to so many clusters, the chain takes less time than the rounds' waits for the host.
CHAIN_CLUSTERS = 256
# A round that merges a smaller share of the clusters takes longer than the chain would.
_MIN_MERGED_SHARE = 1 / 512
# The most steps times clusters in one launch of the chain, which Ctrl-C must wait for.
_CHAIN_WORK = 1 << 25
# As in linkage.cuh.
_TIE = 1e-13
# The struct in merge_reciprocal.cu.
_CLUSTER = np.dtype(
    [(name, np.int32) for name in ("number", "size", "absorbed", "absorbed_size")]
    + [("height", np.float64)]
)


class _ChainState(NamedTuple):
    """The struct in nn_chain.cu."""

    chain: DeviceArray
    counters: DeviceArray
    merges: DeviceArray
    n_merges: int


def find_merges(
    device: Device, linkage: str, all_distances: Callable[[], DeviceArray]
) -> HostArray:
    """Return a row for each merge: a point of each of its two clusters, and their distance.

    Merges of equal distance are in SciPy's order. `all_distances` must give a new symmetric matrix
    of finite float64 each time, which is overwritten.
    """
    variant, distances = LINKAGES.index(linkage), all_distances()
    if len(distances) > CHAIN_CLUSTERS:
        if (merges := _merges_unless_tied(device, variant, distances)) is not None:
            return merges
        del distances  # before the next are allocated
        distances = all_distances()
    return _follow_chain(device, variant, distances, np.ones(len(distances), np.int32))[0]


def mirror_upper_triangle(device: Device, distances: DeviceArray) -> None:
    """Make a square matrix symmetric in place, from its values above the diagonal."""
    xp, numbers = device.xp, device.xp.arange(len(distances))
    for rows in row_blocks(len(distances), 16 * len(distances)):
        is_below = numbers < numbers[rows, None]
        distances[rows] = xp.where(is_below, distances[:, rows].T, distances[rows])


def _merges_unless_tied(device: Device, variant: int, distances: DeviceArray) -> HostArray | None:
    """Merge in rounds while those pay, and then by the chain. Give up at the first tie."""
    clusters, found = np.zeros(len(distances), _CLUSTER), [np.empty((0, 3))]
    clusters["number"], clusters["size"] = np.arange(len(clusters)), 1
    while True:
        nearest, heights, is_tied = _merge_and_search(device, variant, distances, clusters)
        clusters["size"] += clusters["absorbed_size"]
        clusters["absorbed_size"] = 0
        places = np.arange(len(clusters))
        is_paired = nearest[nearest] == places
        if is_tied[is_paired].any():
            return None
        kept = np.flatnonzero(is_paired & (nearest < places))
        n_left = len(clusters) - len(kept)
        is_slow = len(kept) < _MIN_MERGED_SHARE * len(clusters)
        if is_slow or n_left < 2 or len(clusters) <= CHAIN_CLUSTERS:
            break
        absorbed = clusters[nearest[kept]]
        clusters["absorbed"][kept] = absorbed["number"]
        clusters["absorbed_size"][kept] = absorbed["size"]
        clusters["height"][kept] = heights[kept]
        found.append(np.column_stack([absorbed["number"], clusters["number"][kept], heights[kept]]))
        clusters = np.delete(clusters, nearest[kept])

    sizes = np.zeros(len(distances), np.int32)
    sizes[clusters["number"]] = clusters["size"]
    mirror_upper_triangle(device, distances)  # or rounding could lead the chain in a circle
    last, has_tie = _follow_chain(device, variant, distances, sizes)
    merges = np.concatenate([*found, last])
    ascending = np.sort(merges[:, 2])
    return None if has_tie or (np.diff(ascending) <= _TIE * abs(ascending[1:])).any() else merges


def _merge_and_search(
    device: Device, variant: int, distances: DeviceArray, clusters: HostArray
) -> tuple[HostArray, HostArray, HostArray]:
    """Return the place of each cluster's nearest, their distance, and whether that is tied."""
    found = device.xp.empty((len(clusters), 3), np.float64)
    packed = device.upload(clusters.view(np.int64))
    arguments = distances, len(distances), packed, len(clusters), found
    device.launch(_MERGE_RECIPROCAL.variant(variant), None, len(clusters) * WARP_SIZE, *arguments)
    nearest, heights, is_tied = device.download(found).T
    return nearest.astype(np.intp), heights, is_tied > 0


def _follow_chain(
    device: Device, variant: int, distances: DeviceArray, sizes: HostArray
) -> tuple[HostArray, bool]:
    """Return the merges of the clusters that have a size, and whether any distances tied."""
    xp, n_merges, device_sizes = device.xp, int(np.count_nonzero(sizes)) - 1, device.upload(sizes)
    state = _ChainState(
        chain=xp.zeros(len(sizes), np.int32),
        counters=xp.zeros(3, np.int32),
        merges=xp.empty((n_merges, 3), np.float64),
        n_merges=n_merges,
    )
    while True:
        clusters = device.upload(np.flatnonzero(sizes).astype(np.int32))
        n_steps = max(_CHAIN_WORK // len(clusters), 1)
        arguments = distances, len(distances), clusters, len(clusters), device_sizes, n_steps
        device.launch(_NN_CHAIN.variant(variant), None, BLOCK_THREADS, *arguments, state)
        device.wait()
        _, n_done, has_tie = device.download(state.counters)
        if n_done == n_merges:
            return device.download(state.merges), bool(has_tie)
        sizes = device.download(device_sizes)
