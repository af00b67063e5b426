"""Builds on the GPU the search tree that a fitted model holds, for its use without this package."""

from __future__ import annotations

import numpy as np
from sklearn.neighbors import BallTree, KDTree

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.neighbors import _sklearn
from pytest_gpuaccel.engine.neighbors.kd_tree import Partition
from pytest_gpuaccel.engine.neighbors.metrics import named_metric

# Up to so many points, the host has built its tree before the GPU's launches would end.
MAX_HOST_TREE_POINTS = 4096
# A radius must hold its points by the host's arithmetic too.
_MARGIN = 1 + 1e-12


def build_tree(
    device: Device,
    loaded: DeviceArray,
    kind: type[BallTree | KDTree],
    X: HostArray,
    leaf_size: int,
    metric: str,
    sample_weight: HostArray | None = None,
    **parameters: float,
) -> BallTree | KDTree:
    """As `kind(X, leaf_size, ...)`, where `loaded` is `X` on the device."""
    if len(X) <= MAX_HOST_TREE_POINTS or X.dtype != loaded.dtype == np.float32:
        return kind(X, leaf_size, metric, sample_weight, **parameters)
    tree = kind(X[:1], leaf_size, metric, **parameters)  # which checks the metric
    chosen = named_metric(metric, parameters)
    partition = Partition(device, loaded.astype(np.float64, copy=False), int(leaf_size))
    lows, highs = map(device.download, partition.boxes)
    if kind is KDTree:
        powers = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}
        bounds = np.stack([lows, highs])
        with np.errstate(all="ignore"):
            radii = np.linalg.norm((highs - lows) / 2, powers.get(chosen.name, chosen.power), 1)
    else:
        bounds = _centers(lows / 2 + highs / 2, len(partition.levels))[None]
        radii = device.download(partition.ball_radii(chosen, device.upload(bounds[0]))) * _MARGIN
    order = device.download(partition.order.astype(np.intp))
    _sklearn.set_tree(tree, X, order, partition.levels, radii, bounds, sample_weight)
    return tree


def _centers(middles: HostArray, n_levels: int) -> HostArray:
    """Return nearly each node's mean: that of the middles of its leaves."""
    levels = [middles[(1 << (n_levels - 1)) - 1 :]]
    while len(levels[0]) > 1:
        levels.insert(0, levels[0][::2] / 2 + levels[0][1::2] / 2)
    return np.concatenate(levels)
