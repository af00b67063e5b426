"""The graphs of the spectral methods: from nearest neighbours, from a kernel, or as given."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_symmetric

from pytest_gpuaccel.compat.sklearn_private import as_configured_sparse
from pytest_gpuaccel.device.arrays import is_cupy_array
from pytest_gpuaccel.engine.job import Features, Job
from pytest_gpuaccel.engine.metrics import distances, names
from pytest_gpuaccel.engine.neighbors import Metric, inputs, search_for, undirected_graph
from pytest_gpuaccel.engine.primitives.sparse import Matrix, csr_arrays
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.results.records import Reason

# Each kernel is exp(-gamma d), for this d.
KERNELS = {
    "rbf": names.Metric("euclidean", is_squared=True),
    "laplacian": names.Metric("manhattan"),
}
_NEGATIVE = Reason(
    "unsupported-input",
    "some affinities are negative",
    "pass similarities of zero or more, such as np.exp(-distances)",
    "negative",
)


class Graph(NamedTuple):
    """The affinities between all the rows."""

    # Symmetric and in float64, on the device, where they may be overwritten.
    weights: Matrix
    # As the model keeps them: an array or a sparse matrix on the host.
    affinity_matrix: Any
    # Whether `weights` is the mean of that and its transpose.
    was_asymmetric: bool = False


def neighbors_graph(job: Job[BaseEstimator], features: Features, n_neighbors: int) -> Graph:
    """Join each row to its nearest, itself included. An edge that one end chose weighs half."""
    job.check_n_jobs()
    device, xp, X = job.device, job.device.xp, _load(job, features)
    if n_neighbors > len(X):
        raise RefusedInput
    targets = search_for(device, Metric("euclidean"), X, X).kneighbors(n_neighbors).indices.ravel()
    sources, halves = xp.arange(len(targets)) // n_neighbors, xp.full(len(targets), 0.5)
    graph = undirected_graph(device, len(X), sources, targets, halves, sum_duplicates=True)
    parts = tuple(map(device.download, (graph.values, graph.indices, graph.indptr)))
    return Graph(graph, as_configured_sparse(sparse.csr_matrix(parts, graph.shape)))


def kernel_graph(
    job: Job[BaseEstimator], features: Features, kernel: str, gamma: float, dtype: DTypeLike
) -> Graph:
    """Return the kernel's values for all pairs, rounded to `dtype`."""
    device, metric = job.device, KERNELS[kernel]
    X = distances.prepared(device, metric, _load(job, features), np.dtype(np.float64))
    weights = distances.distances(device, metric, X, X)
    distances.zero_diagonal(weights, 0)
    weights *= -float(gamma)
    device.xp.exp(weights, out=weights)
    job.check_finite(weights)  # an overflow times a gamma of zero
    rounded = weights.astype(dtype, copy=False)
    return Graph(rounded.astype(np.float64, copy=False), device.download(rounded))


def given_graph(job: Job[BaseEstimator], features: Features) -> Graph:
    """Return precomputed affinities, which the model keeps as they were validated."""
    device, given = job.device, features.array
    if given.shape[0] != given.shape[1] or features.dtype == bool:
        raise RefusedInput
    if features.is_sparse:
        given = given.astype(features.dtype, copy=False)
        symmetric = check_symmetric(given, raise_warning=False)
        weights = _load(job, replace(features, array=symmetric)).astype(np.float64)
        was_asymmetric = symmetric is not given
    else:
        weights = dense = job.load_dense(features, np.float64)
        if was_asymmetric := not device.xp.allclose(dense, dense.T, atol=1e-10):
            weights = (dense + dense.T) / 2
        given = device.download(given) if is_cupy_array(given) else given
        given = given.astype(features.dtype, copy=False)
    values = csr_arrays(weights)[0]
    if values.size and float(values.min()) < 0:
        raise RefusedInput(_NEGATIVE)
    return Graph(weights, given, was_asymmetric)


def _load(job: Job[BaseEstimator], features: Features) -> Matrix:
    if features.is_sparse and features.array.format == "coo":
        features = replace(features, array=features.array.tocsr())
    X = job.load(features)
    inputs.check_size(X)
    return X
