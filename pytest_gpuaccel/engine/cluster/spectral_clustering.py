"""SpectralClustering, which clusters the rows of a Laplacian eigenmap."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.cluster import _sklearn, spectral_clustering_verification
from pytest_gpuaccel.engine.cluster.label_verification import judge_labels
from pytest_gpuaccel.engine.cluster.lloyd import run_kmeans
from pytest_gpuaccel.engine.cluster.samples import center_samples
from pytest_gpuaccel.engine.job import Features, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.manifold import affinities, eigenmaps
from pytest_gpuaccel.engine.parameters import NUMBER, NUMBER_OR_NONE, SEED, Parameters
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification.comparison import Verifier

if TYPE_CHECKING:
    from sklearn.cluster import SpectralClustering

_AFFINITIES = ("nearest_neighbors", "precomputed", *affinities.KERNELS)
# Its square is still far from underflow.
_TINY = 1e-140


def fit(job: Job[SpectralClustering], X: UserInput, y: UserInput = None) -> None:
    """Embed the rows' graph, and label the embedded rows."""
    model, generator = job.model, job.generator()
    features = job.validate(X, reset=True, accept_sparse=["csr", "csc", "coo"])
    graph = _graph(job, features)
    found = eigenmaps.eigenmap(job.device, graph, model.n_components or model.n_clusters, generator)
    model.affinity_matrix_ = graph.affinity_matrix
    del graph  # the labels need none of its memory on the device
    if model.affinity != "precomputed" and features.array.shape[0] == features.array.shape[1]:
        _warn_of_square_input()
    found.warn()  # here, since k-means can warn too
    model.labels_ = _assign_labels(job, found.coordinates, generator)


def fit_predict(job: Job[SpectralClustering], X: UserInput, y: UserInput = None) -> Output:
    """Find the clusters, and return their labels."""
    fit(job, X)
    return output_labels(job, job.model.labels_)


def _graph(job: Job[SpectralClustering], features: Features) -> affinities.Graph:
    model = job.model
    if model.affinity == "precomputed":
        return affinities.given_graph(job, replace(features, dtype=np.dtype(np.float64)))
    if model.affinity == "nearest_neighbors":
        return affinities.neighbors_graph(job, features, int(model.n_neighbors))
    if model.affinity == "laplacian" and not model.gamma:
        raise RefusedInput
    return affinities.kernel_graph(job, features, model.affinity, model.gamma, np.float64)


def _assign_labels(
    job: Job[SpectralClustering], coordinates: DeviceArray, generator: np.random.RandomState
) -> HostArray:
    from sklearn.cluster import KMeans

    model = job.model
    if model.verbose:
        print(f"Computing label assignment using {model.assign_labels}")
    if model.assign_labels != "kmeans":
        on_host = job.device.download(coordinates)
        if model.assign_labels == "discretize":
            on_host = _with_directions(on_host)
        return _sklearn.labels_by_rotation(model.assign_labels, on_host, generator)
    kmeans = KMeans(model.n_clusters, n_init=model.n_init, verbose=model.verbose)
    return run_kmeans(kmeans, *center_samples(job, coordinates), generator).labels


def _with_directions(coordinates: HostArray) -> HostArray:
    """Prepare for `discretize`, which divides each column and then each row by its norm.

    A row with no edges is exactly zero here, where rounding gives scikit-learn's a direction.
    """
    scaled = coordinates / abs(coordinates).max(axis=0)
    scaled[abs(scaled).max(axis=1) < _TINY] = _TINY
    return scaled


def _warn_of_square_input() -> None:
    """Have scikit-learn warn that the rows may be affinities, by a tiny fit that does."""
    from sklearn.cluster import SpectralClustering

    SpectralClustering(1, assign_labels="cluster_qr", random_state=0).fit(np.tri(3))


_RULES = (
    FallbackRule(
        "affinity",
        lambda name: not (isinstance(name, str) and name in _AFFINITIES),
        "other than `'rbf'`, `'laplacian'`, `'nearest_neighbors'` or `'precomputed'`",
        "use 'rbf' or 'nearest_neighbors', or pass the affinities with 'precomputed'",
    ),
    FallbackRule(
        "kernel_params",
        lambda given: given is not None,
        "other than `None`",
        "leave it out: only a callable affinity reads it",
    ),
    eigenmaps.SOLVER_RULE,
)
SPECS = (
    EstimatorSpec(
        "SpectralClustering",
        {"fit": fit, "fit_predict": fit_predict},
        _RULES,
        verifier=Verifier(
            judged=("affinity_matrix_", "labels_"),
            judge_fit=spectral_clustering_verification.judge_fit,
            judge_output=judge_labels,
        ),
        parameters=Parameters(
            *("coef0", "degree", "gamma", "n_clusters", "n_init", "n_neighbors", "verbose"),
            affinity=_AFFINITIES,
            assign_labels=("cluster_qr", "discretize", "kmeans"),
            eigen_solver=("arpack", None),
            eigen_tol=(NUMBER, "auto"),
            kernel_params=(None,),
            n_components=NUMBER_OR_NONE,
            n_jobs=NUMBER_OR_NONE,
            random_state=SEED,
        ),
    ),
)
