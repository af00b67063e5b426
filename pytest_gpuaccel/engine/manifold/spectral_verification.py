"""Verification of graphs and their eigenmaps, where neighbours and eigenvalues can tie."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import eigsh
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import row_norms
from sklearn.utils.validation import check_symmetric

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    differs_if_any,
    worst,
)

if TYPE_CHECKING:
    from sklearn.manifold import SpectralEmbedding

# Up to so many rows, a sparse graph's eigenvalues come from LAPACK, which misses no repeated one.
_MAX_DENSE_ROWS = 2000


def judge_output(case: Comparison[SpectralEmbedding]) -> Finding:
    """Check that `fit_transform` returned the embedding of its own fit."""
    return differs_if_any(case.gaps("the output", case.output, case.ours.embedding_))


def judge_embedding(case: Comparison[SpectralEmbedding]) -> Finding:
    """Accept other coordinates only if they are eigenvectors with the right eigenvalues."""
    if not (graph := judge_graph(case)).agrees:
        return graph
    if not (gaps := case.row_gaps("embedding_", case.ours.embedding_, case.theirs.embedding_)):
        return graph
    L, roots = normalized_laplacian(case.ours.affinity_matrix_)
    vectors = case.ours.embedding_ * roots[:, None]
    values = smallest_eigenvalues(L, vectors.shape[1] + 1)[1:]
    errors = L @ vectors - vectors * values, vectors.T @ vectors - np.eye(len(values))
    if not all(np.linalg.norm(each, axis=0).max() <= case.tolerance for each in errors):
        return differs(*gaps, "its columns are not the Laplacian's first eigenvectors")
    highest, lowest = case.ours.embedding_.max(axis=0), case.ours.embedding_.min(axis=0)
    if (highest < -lowest * (1 - case.tolerance)).any():
        return differs(*gaps, "a column has the wrong sign")
    return worst(graph, as_good("eigenvectors of equal or near eigenvalues can be mixed"))


def judge_graph(case: Comparison[Any]) -> Finding:
    """Accept other affinities only where neighbours tie, or scikit-learn loses digits."""
    ours, theirs = case.ours.affinity_matrix_, case.theirs.affinity_matrix_
    gap = abs(ours.astype(np.float64) - theirs).max()
    if gap <= case.tolerance * abs(theirs).max():
        return SAME
    X = case.X.astype(np.float64)
    # Its squared distances come from dot products, in float64 whatever the input.
    noise = 1e-14 * row_norms(X, squared=True).max()
    if case.theirs.affinity == "nearest_neighbors":
        count = getattr(case.theirs, "n_neighbors_", case.theirs.n_neighbors)
        if _joins_nearest(sparse.csr_array(ours), X, count, noise, case.rounding):
            return as_good("equally near neighbours are chosen otherwise")
    gamma = getattr(case.theirs, "gamma_", case.theirs.gamma)
    if case.theirs.affinity == "rbf" and gap <= noise * gamma:
        return as_good("the rows are too far from zero for scikit-learn's distances")
    return differs(f"affinity_matrix_ differs by {gap:.3g}")


def normalized_laplacian(affinities: Any) -> tuple[Any, HostArray]:
    """Return it with ones all along its diagonal, and the roots of the degrees."""
    symmetric = check_symmetric(affinities.astype(np.float64), raise_warning=False)
    L, roots = laplacian(symmetric, normed=True, return_diag=True)
    missing = sparse.diags(1 - L.diagonal())
    return (sparse.csc_array(L + missing) if sparse.issparse(L) else L + missing.toarray()), roots


def smallest_eigenvalues(L: Any, count: int) -> HostArray:
    """Return so many, in ascending order."""
    if not sparse.issparse(L):
        return eigvalsh(L)[:count]
    if L.shape[0] <= max(_MAX_DENSE_ROWS, count):
        return eigvalsh(L.toarray())[:count]
    start = np.random.default_rng(0).uniform(-1, 1, L.shape[0])
    return np.sort(eigsh(L, count, sigma=-1e-5, v0=start, return_eigenvectors=False))


def _joins_nearest(graph: Any, X: Any, count: int, noise: float, rounding: float) -> bool:
    """Tell whether each row has half an edge to all its nearer rows, and to no farther one."""
    search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(X)
    squares = search.kneighbors(X)[0] ** 2
    slack = noise + rounding * squares[:, -1]
    rows, columns, halves = sparse.find(2 * graph)
    lengths = row_norms(X[rows] - X[columns], squared=True)
    inner, outer = squares[:, -1] - slack, squares[:, -1] + slack
    least = (lengths < inner[rows]).astype(int) + (lengths < inner[columns])
    most = (lengths <= outer[rows]).astype(int) + (lengths <= outer[columns])
    n_nearer = np.bincount(rows, lengths < inner[rows], len(squares))
    is_complete = (n_nearer >= (squares < (inner - slack)[:, None]).sum(axis=1)).all()
    is_between = ((least <= halves) & (halves <= most)).all()
    return bool(is_complete and is_between and halves.sum() == 2 * squares.size)
