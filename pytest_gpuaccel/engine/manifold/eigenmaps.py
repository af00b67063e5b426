"""Laplacian eigenmaps (Belkin and Niyogi, 2003), which both spectral estimators start from.

With W the affinities less their diagonal and D their sums by row, the coordinates are D^(-1/2) v,
for the leading eigenvectors v of S = D^(-1/2) W D^(-1/2). A row with no edges has 1 in D.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.utils.validation import check_symmetric

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.manifold import _sklearn
from pytest_gpuaccel.engine.manifold.affinities import Graph
from pytest_gpuaccel.engine.manifold.eigensolvers import leading_eigenpairs
from pytest_gpuaccel.engine.metrics import distances
from pytest_gpuaccel.engine.primitives.csr_structure import row_of_each_value
from pytest_gpuaccel.engine.primitives.lanczos import Eigenpairs
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import FallbackRule
from pytest_gpuaccel.results.records import Reason

SOLVER_RULE = FallbackRule(
    "eigen_solver",
    lambda solver: isinstance(solver, str) and solver in ("amg", "lobpcg"),
    "`'amg'` or `'lobpcg'`",
    "leave it out: the GPU has its own solver for large graphs",
)
_TOO_FEW_ROWS = Reason(
    "unsupported-input",
    "there are no more rows than eigenvectors to find",
    "ask for fewer components or clusters",
    "components",
)
# A graph in pieces has a second eigenvalue of 1, which rounding cannot move so far.
_CONNECTED_GAP = 1e-8
# A row is an outlier if the root of its degree is under this share of the largest.
_OUTLIER_SHARE = 1e-3
# How often outliers are placed again, and the least eigenvalue at which that is stable.
_OUTLIER_STEPS, _MIN_STABLE_EIGENVALUE = 3, 0.1


class Eigenmap(NamedTuple):
    """The rows' coordinates in float64, and what scikit-learn warns of about their graph."""

    coordinates: DeviceArray
    is_connected: bool
    was_asymmetric: bool

    def warn(self) -> None:
        """Have scikit-learn give its warnings. Call it last, or a fallback would warn twice."""
        from sklearn.manifold import spectral_embedding

        if self.was_asymmetric:
            check_symmetric(np.tri(2))
        if not self.is_connected:
            spectral_embedding(np.kron(np.eye(2), np.ones((2, 2))), n_components=1, random_state=0)


def eigenmap(
    device: Device, graph: Graph, count: int, generator: np.random.RandomState
) -> Eigenmap:
    """Return so many coordinates, from the constant one on. The largest of each is positive."""
    xp, n_rows = device.xp, len(graph.weights)
    if count >= n_rows:
        raise RefusedInput(_TOO_FEW_ROWS)
    generator.uniform(size=n_rows)  # scikit-learn draws ARPACK's start
    S, roots, has_isolated = _normalized(device, graph.weights)
    pairs = leading_eigenpairs(device, S, max(count, 2))
    coordinates = (_with_outliers_placed(device, S, pairs, roots) / roots[:, None])[:, :count]
    largest = coordinates[abs(coordinates).argmax(axis=0), xp.arange(count)]
    is_connected = not has_isolated and float(pairs.values[1]) < 1 - _CONNECTED_GAP
    if not is_connected:  # edges can be too light to show in the eigenvalues
        given = graph.affinity_matrix
        is_connected = _sklearn.is_connected(given + given.T if graph.was_asymmetric else given)
    signed = xp.ascontiguousarray(coordinates * xp.sign(largest))
    return Eigenmap(signed, is_connected, graph.was_asymmetric)


def _normalized(device: Device, W: Matrix) -> tuple[Matrix, DeviceArray, bool]:
    """Return S, which can overwrite `W`, the roots of D, and whether any row has no edges."""
    xp = device.xp
    if isinstance(W, CsrMatrix):
        rows = row_of_each_value(device, W.indptr, len(W.values))
        W = replace(W, values=W.values * (rows != W.indices))
    else:
        W = xp.ascontiguousarray(W)
        distances.zero_diagonal(W, 0)
    degrees = W @ xp.ones(len(W))
    on_host = device.download(degrees)
    if not np.isfinite(on_host).all():  # no solver could converge
        raise RefusedInput
    roots = xp.sqrt(degrees + (degrees == 0))
    if isinstance(W, CsrMatrix):
        W = replace(W, values=W.values / roots[rows] / roots[W.indices])
    else:
        W /= roots
        W /= roots[:, None]
    return W, roots, not on_host.all()


def _with_outliers_placed(
    device: Device, S: Matrix, pairs: Eigenpairs, roots: DeviceArray
) -> DeviceArray:
    """Work out the entries of rows with tiny degrees again, as S v / lambda.

    A solver leaves the same error in every entry, which a tiny root would blow up.
    """
    xp, (values, vectors) = device.xp, pairs
    is_stable = abs(values) > _MIN_STABLE_EIGENVALUE
    is_placed = (roots < _OUTLIER_SHARE * roots.max())[:, None] & is_stable
    divisors = xp.where(is_stable, values, 1.0)
    for _ in range(_OUTLIER_STEPS if is_placed.any() else 0):
        vectors = xp.where(is_placed, (S @ vectors) / divisors, vectors)
    return vectors
