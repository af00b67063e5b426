"""t-SNE's joint probabilities, which say how near each pair of points should lie.

The kernel finds the conditional probabilities p(j|i). The joint ones are symmetric, with sum 1:

    p_ij = (p(j|i) + p(i|j)) / sum_kl (p(l|k) + p(k|l))
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import WARP_SIZE, Kernel
from pytest_gpuaccel.engine.neighbors import Neighbors, undirected_graph
from pytest_gpuaccel.engine.primitives.sparse import Matrix

_BINARY_SEARCH_PERPLEXITY = Kernel.for_module(__file__, "binary_search_perplexity")
_EPSILON = float(np.finfo(np.float64).eps)


class JointProbabilities(NamedTuple):
    """The matrix of p_ij, and the figure that `verbose` prints with it."""

    P: Matrix
    # The standard deviation of a Gaussian with the points' mean precision.
    mean_sigma: float


def from_distances(
    device: Device, distances: DeviceArray, perplexity: float, dtype: DTypeLike
) -> JointProbabilities:
    """Return dense probabilities for all pairs. It overwrites the distances, which are float64."""
    mean_sigma, total = _binary_search_perplexity(device, distances, perplexity, skip_diagonal=True)
    P = device.xp.empty(distances.shape, dtype)
    distances /= total
    return JointProbabilities(device.xp.add(distances, distances.T, out=P), mean_sigma)


def from_neighbors(device: Device, neighbors: Neighbors, perplexity: float) -> JointProbabilities:
    """Return sparse float32 probabilities for the neighbours. It may overwrite their distances."""
    xp, (n_points, n_neighbors) = device.xp, neighbors.indices.shape
    values = xp.ascontiguousarray(neighbors.distances)
    mean_sigma, total = _binary_search_perplexity(device, values, perplexity, skip_diagonal=False)
    sources = xp.repeat(xp.arange(n_points), n_neighbors)
    edges = sources, neighbors.indices.ravel(), values.ravel() / total
    graph = undirected_graph(device, n_points, *edges, sum_duplicates=True)
    return JointProbabilities(replace(graph, values=graph.values.astype(np.float32)), mean_sigma)


def _binary_search_perplexity(
    device: Device, distances: DeviceArray, perplexity: float, *, skip_diagonal: bool
) -> tuple[float, float]:
    """Turn the distances into p(j|i) in place. Return the mean sigma, and twice their sum."""
    n_rows, n_columns = distances.shape
    betas = device.xp.empty(n_rows)
    entropy = math.log(np.float32(perplexity))
    arguments = distances, n_rows, n_columns, int(skip_diagonal), entropy, betas
    device.launch(_BINARY_SEARCH_PERPLEXITY, None, n_rows * WARP_SIZE, *arguments)
    device.wait()
    mean_sigma = float(device.download(betas).mean()) ** -0.5
    return mean_sigma, max(2 * float(distances.sum()), _EPSILON)
