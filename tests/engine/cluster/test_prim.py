"""Prim's passes on a graph give the order of one pass over all pairs, ties included."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from pytest_gpuaccel.engine.cluster import prim
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix


def plain_prim(weights):
    n_points = len(weights)
    keys, sources, order = np.full(n_points, np.inf), np.zeros(n_points, int), [0]
    is_out = np.arange(n_points) > 0
    while is_out.any():
        is_lowered = is_out & (weights[order[-1]] < keys)
        keys[is_lowered], sources[is_lowered] = weights[order[-1], is_lowered], order[-1]
        order.append(np.where(is_out, keys, np.inf).argmin())
        is_out[order[-1]] = False
    return order, sources[order[1:]], keys[order[1:]]


@pytest.mark.parametrize("first_steps", [None, 0, 3], ids=["whole", "in bands", "later in bands"])
@pytest.mark.parametrize(
    ("n_points", "n_weights"),
    [(2, 1), (33, 2), (150, 1), (150, 5), (150, 40), (150, 9999), (1100, 1)],
)
def test_it_takes_the_same_steps(n_points, n_weights, first_steps, device, monkeypatch):
    if first_steps is not None:
        monkeypatch.setattr(prim, "MAX_SERIAL_POINTS", 0)
        monkeypatch.setattr(prim, "_FIRST_STEPS", first_steps)
    monkeypatch.setattr(prim, "_LAUNCH_WORK", 20 * n_points)
    rng = np.random.default_rng(n_weights)
    linked = rng.random((n_points, n_points)) < 2 / n_points
    path = rng.permutation(n_points)
    linked[path[1:], path[:-1]] = linked[path[0], path[:70]] = True
    distances = np.triu((linked | linked.T) * rng.integers(1, n_weights + 1, linked.shape), 1)
    distances, cores = distances + distances.T, rng.integers(n_weights, size=n_points) / 2
    weights = np.maximum(distances / 2, np.maximum.outer(cores, cores)) * (distances > 0)
    graph = CsrMatrix.upload(device, sparse.csr_array(distances.astype(float)))
    found = prim.prim_on_graph(device, graph, cores, 2.0, minimum_spanning_tree(weights).data)
    for ours, theirs in zip(found, plain_prim(np.where(distances, weights, np.inf)), strict=True):
        np.testing.assert_array_equal(ours, theirs)
