"""The methods of KMeans. lloyd.py has the algorithm, and kmeans_init.py its initial centres."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.cluster import kmeans_verification
from pytest_gpuaccel.engine.cluster.lloyd import run_kmeans
from pytest_gpuaccel.engine.cluster.lloyd_step import Centers, nearest_centers
from pytest_gpuaccel.engine.cluster.samples import Samples, mean_and_variances
from pytest_gpuaccel.engine.cluster.streamed_samples import AnySamples, StreamedSamples, samples_of
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.parameters import ARRAY, NUMBER, SEED, Parameters
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.distances import squared_distances
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.primitives.streamed import map_streamed
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification.comparison import Verifier

if TYPE_CHECKING:
    from sklearn.cluster import KMeans

# How many centres give a prediction's origin. On wide data, the median of all would take longer
# than the prediction.
_ORIGIN_CENTERS = 9


def fit(
    job: Job[KMeans], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> None:
    """Compute the clustering."""
    _fit(job, X, sample_weight)


def fit_predict(
    job: Job[KMeans], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> Output:
    """Compute the clustering, and return its labels."""
    _fit(job, X, sample_weight)
    return output_labels(job, job.model.labels_)


def fit_transform(
    job: Job[KMeans], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> Output:
    """Compute the clustering, and return each row's distances to the centres."""
    samples, centers = _fit(job, X, sample_weight)
    return fitted_distances(job, samples, job.put(centers, None))


def fitted_distances(job: Job[BaseEstimator], samples: AnySamples, centers: DeviceArray) -> Output:
    """Return the output of `fit_transform`. The centres are relative to the samples' origin."""
    distances = partial(distances_to_centers, job.device, centers=centers)
    if isinstance(samples, StreamedSamples):
        return map_streamed(samples.X, distances)
    return job.output(distances(samples.X))


def predict(job: Job[KMeans], X: UserInput) -> Output:
    """Return the index of each row's nearest centre."""
    features = _validate_for_centers(job, X)

    def upload() -> tuple[DeviceArray, Centers]:
        origin, centers = _relative_centers(job, features)
        return job.device.upload(origin), centers

    slot = "centers", features.is_sparse
    device_origin, centers = job.resident(slot, upload, ("cluster_centers_",))

    def label(X: Matrix) -> DeviceArray:
        if not isinstance(X, CsrMatrix):
            X -= device_origin
        return nearest_centers(job.device, X, centers)

    return job.map_rows(features, label)


def score(
    job: Job[KMeans], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> float:
    """Return minus the inertia of `X`."""
    features = _validate_for_centers(job, X)
    origin, centers = _relative_centers(job, features)
    if job.streams(features):
        return -StreamedSamples(job, job.stream(features), origin, sample_weight).inertia(
            centers, None
        )
    samples = Samples(job, job.load(features), origin, sample_weight)
    return -samples.inertia(centers, samples.nearest_centers(centers))


def transform(job: Job[KMeans], X: UserInput) -> Output:
    """Return each row's distances to the centres."""
    features = _validate(job, X, reset=False)
    centers = np.asarray(job.model.cluster_centers_)
    if centers.shape[1:] != features.array.shape[1:]:
        raise RefusedInput
    dtype = np.result_type(features.dtype, centers.dtype)

    def distances(X: Matrix) -> DeviceArray:
        return distances_to_centers(job.device, X, job.put_fitted("points", centers, X.dtype))

    return job.map_rows(features, distances, dtype)


def _validate(job: Job[KMeans], X: UserInput, *, reset: bool) -> Features:
    return job.validate(X, reset=reset, accept_sparse=COMPRESSED, accept_large_sparse=False)


def _validate_for_centers(job: Job[KMeans], X: UserInput) -> Features:
    features, centers = _validate(job, X, reset=False), job.model.cluster_centers_
    if centers.dtype != features.dtype or centers.shape[1:] != features.array.shape[1:]:
        raise RefusedInput  # scikit-learn's compiled loops take one precision at a time
    return features


def _relative_centers(job: Job[KMeans], features: Features) -> tuple[HostArray, Centers]:
    """Return an origin among the centres, and the centres relative to it."""
    centers = job.model.cluster_centers_
    subset = centers[:: -(-len(centers) // _ORIGIN_CENTERS)]
    origin = np.zeros_like(centers[0]) if features.is_sparse else np.median(subset, axis=0)
    return origin, Centers.upload(job.device, centers - origin)


def distances_to_centers(device: Device, X: Matrix, centers: DeviceArray) -> DeviceArray:
    """Return a row of distances for each row of `X`."""
    distances = device.xp.empty((len(X), len(centers)), X.dtype)
    for rows in row_blocks(len(X), 16 * len(centers), beside=distances.nbytes):
        distances[rows] = device.xp.sqrt(squared_distances(device, X[rows], centers)).T
    return distances


def _fit(job: Job[KMeans], X: UserInput, sample_weight: UserInput) -> tuple[AnySamples, HostArray]:
    """Set the fitted attributes. Return the samples, and the centres relative to their origin."""
    model = job.model
    rows = job.load_or_stream(_validate(job, X, reset=True))
    mean, variances = mean_and_variances(job.device, rows)
    samples = samples_of(job, rows, mean, sample_weight)
    best = run_kmeans(model, samples, variances, job.generator())
    model.cluster_centers_ = best.centers + samples.origin
    model.labels_ = best.labels
    model.inertia_ = best.inertia
    model.n_iter_ = best.n_iter
    return samples, best.centers


# Those that MiniBatchKMeans has too.
SHARED_PARAMETERS = Parameters(
    *("max_iter", "n_clusters", "tol", "verbose"),
    init=(ARRAY, "k-means++", "random"),
    n_init=(NUMBER, "auto"),
    random_state=SEED,
)
SPECS = (
    EstimatorSpec(
        "KMeans",
        {
            "fit": fit,
            "fit_predict": fit_predict,
            "fit_transform": fit_transform,
            "predict": predict,
            "score": score,
            "transform": transform,
        },
        (
            FallbackRule(
                "init", callable, "a callable", "pass its centres as an array, or use 'k-means++'"
            ),
        ),
        verifier=Verifier(
            judged=("cluster_centers_", "labels_", "inertia_", "n_iter_"),
            in_input_precision=("cluster_centers_",),
            judge_fit=kmeans_verification.judge_fit,
            judge_output=kmeans_verification.judge_output,
        ),
        parameters=SHARED_PARAMETERS.plus("copy_x", algorithm=("elkan", "lloyd")),
    ),
)
