"""The methods of SpectralEmbedding. affinities.py has its graphs, and eigenmaps.py the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.engine.job import Features, Job, Output, UserInput
from pytest_gpuaccel.engine.manifold import affinities, spectral_verification
from pytest_gpuaccel.engine.manifold.eigenmaps import SOLVER_RULE, eigenmap
from pytest_gpuaccel.engine.parameters import NUMBER, NUMBER_OR_NONE, SEED, Parameters
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification.comparison import Verifier

if TYPE_CHECKING:
    from sklearn.manifold import SpectralEmbedding

_AFFINITIES = "nearest_neighbors", "precomputed", "rbf"


def fit(job: Job[SpectralEmbedding], X: UserInput, y: UserInput = None) -> None:
    """Compute the embedding."""
    _fit(job, X)


def fit_transform(job: Job[SpectralEmbedding], X: UserInput, y: UserInput = None) -> Output:
    """Compute the embedding, and return it."""
    embedding = _fit(job, X)
    return embedding if job.stays_on_device else job.model.embedding_


def _fit(job: Job[SpectralEmbedding], X: UserInput) -> DeviceArray:
    model, generator = job.model, job.generator()
    features = job.validate(X, reset=True, dtype="numeric", accept_sparse="csr")
    # scikit-learn searches no sparse rows. It warns, and changes the parameter.
    if changes_affinity := features.is_sparse and model.affinity == "nearest_neighbors":
        model.affinity = "rbf"
    graph = _graph(job, features)
    found = eigenmap(job.device, graph, model.n_components + 1, generator)
    dtype = np.float32 if graph.affinity_matrix.dtype == np.float32 else np.float64
    embedding = job.device.xp.ascontiguousarray(found.coordinates[:, 1:], dtype)
    model.affinity_matrix_, model.embedding_ = graph.affinity_matrix, job.device.download(embedding)
    if changes_affinity:
        _warn_of_sparse_rows()
    found.warn()
    return embedding


def _graph(job: Job[SpectralEmbedding], features: Features) -> affinities.Graph:
    model, (n_rows, n_columns) = job.model, features.array.shape
    if model.affinity == "precomputed":
        return affinities.given_graph(job, features)
    if model.affinity == "nearest_neighbors":
        model.n_neighbors_ = model.n_neighbors or max(n_rows // 10, 1)
        return affinities.neighbors_graph(job, features, int(model.n_neighbors_))
    model.gamma_ = 1 / int(n_columns) if model.gamma is None else model.gamma
    dtype = np.float32 if features.dtype == np.float32 else np.float64
    return affinities.kernel_graph(job, features, "rbf", model.gamma_, dtype)


def _warn_of_sparse_rows() -> None:
    """Have scikit-learn warn, by a tiny fit that does."""
    from sklearn.manifold import SpectralEmbedding

    SpectralEmbedding(1, random_state=0).fit(sparse.csr_array(np.tri(4)))


SPECS = (
    EstimatorSpec(
        "SpectralEmbedding",
        {"fit": fit, "fit_transform": fit_transform},
        (
            FallbackRule(
                "affinity",
                lambda name: not (isinstance(name, str) and name in _AFFINITIES),
                "a callable or `'precomputed_nearest_neighbors'`",
                "use 'nearest_neighbors' or 'rbf', or pass the affinities with 'precomputed'",
            ),
            SOLVER_RULE,
        ),
        verifier=Verifier(
            judged=("affinity_matrix_", "embedding_"),
            judge_fit=spectral_verification.judge_embedding,
            judge_output=spectral_verification.judge_output,
        ),
        parameters=Parameters(
            "n_components",
            affinity=_AFFINITIES,
            eigen_solver=("arpack", None),
            eigen_tol=(NUMBER, "auto"),
            gamma=NUMBER_OR_NONE,
            n_jobs=NUMBER_OR_NONE,
            n_neighbors=NUMBER_OR_NONE,
            random_state=SEED,
        ),
    ),
)
