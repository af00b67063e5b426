"""How strongly each pair of points should lie together: symmetric odds that add up to 1."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import WARP_THREADS, Kernel
from pytest_gpuaccel.engine.neighbors import Neighbors, undirected
from pytest_gpuaccel.engine.primitives.sparse import Matrix

_FIT_GAUSSIANS = Kernel.for_module(__file__, "fit_gaussians")
_EPSILON = float(np.finfo(np.float64).eps)


class Affinities(NamedTuple):
    odds: Matrix
    # The width of a Gaussian of the points' mean precision.
    sigma: float


def of_all_pairs(
    device: Device, distances: DeviceArray, perplexity: float, dtype: Any
) -> Affinities:
    """Overwrites the distances, which are float64."""
    sigma, total = _fit_gaussians(device, distances, perplexity, has_own=True)
    odds = device.xp.empty(distances.shape, dtype)
    distances /= total
    return Affinities(device.xp.add(distances, distances.T, out=odds), sigma)


def of_neighbors(device: Device, found: Neighbors, perplexity: float) -> Affinities:
    xp, (points, wanted) = device.xp, found.indices.shape
    odds = xp.ascontiguousarray(found.distances)
    sigma, total = _fit_gaussians(device, odds, perplexity, has_own=False)
    edges = xp.repeat(xp.arange(points), wanted), found.indices.ravel(), odds.ravel() / total
    graph = undirected(device, points, *edges, add=True)
    return Affinities(replace(graph, values=graph.values.astype(np.float32)), sigma)


def _fit_gaussians(
    device: Device, distances: DeviceArray, perplexity: float, *, has_own: bool
) -> tuple[float, float]:
    """Turns them into odds. Also gives the total of those, taken both ways."""
    precisions = device.xp.empty(len(distances))
    entropy = math.log(np.float32(perplexity))
    arguments = distances, *distances.shape, int(has_own), entropy, precisions
    device.launch(_FIT_GAUSSIANS, None, len(distances) * WARP_THREADS, *arguments)
    device.wait()
    return float(device.download(precisions).mean()) ** -0.5, max(
        2 * float(distances.sum()), _EPSILON
    )
