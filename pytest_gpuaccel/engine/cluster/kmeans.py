"""KMeans: its attributes, and what it does with new rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.cluster import kmeans_verification, lloyd, lloyd_step
from pytest_gpuaccel.engine.cluster.lloyd import Samples
from pytest_gpuaccel.engine.cluster.lloyd_step import Centers
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.parameters import ARRAY, NUMBER, SEED, Parameters
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.distances import squared_distances
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification.comparison import Verifier

_SPARSE: dict[str, Any] = {"accept_sparse": COMPRESSED, "accept_large_sparse": False}
# The median of all the centres would take longer than a prediction on wide data.
_ORIGIN_CENTERS = 9


def fit(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> None:
    _fit(job, X, sample_weight)


def fit_predict(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    _fit(job, X, sample_weight)
    return output_labels(job, job.model.labels_)


def fit_transform(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    samples, centers = _fit(job, X, sample_weight)
    return job.output(_all_distances(job.device, samples.X, centers))


def predict(job: Job, X: Any) -> Any:
    features, origin, centers = _validate_beside_centers(job, X)
    on_device = job.device.upload(origin)

    def nearest(X: Matrix) -> DeviceArray:
        if not features.is_sparse:
            X -= on_device
        return lloyd_step.nearest_center(job.device, X, centers)

    return job.map_rows(features, nearest)


def score(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> float:
    features, origin, centers = _validate_beside_centers(job, X)
    samples = Samples(job, job.load(features), origin, sample_weight)
    return -samples.inertia(centers, samples.nearest(centers))


def transform(job: Job, X: Any) -> Any:
    features = job.validate(X, reset=False, **_SPARSE)
    centers = np.asarray(job.model.cluster_centers_)
    if centers.shape[1:] != features.array.shape[1:]:
        raise RefusedInput
    dtype = np.result_type(features.dtype, centers.dtype)
    return job.map_rows(
        features, lambda X: _all_distances(job.device, X, centers.astype(X.dtype)), dtype
    )


def _validate_beside_centers(job: Job, X: Any) -> tuple[Features, HostArray, Centers]:
    """Also gives an origin among the centres, and the centres as seen from there."""
    features, centers = job.validate(X, reset=False, **_SPARSE), job.model.cluster_centers_
    if centers.dtype != features.dtype or centers.shape[1:] != features.array.shape[1:]:
        raise RefusedInput  # scikit-learn's compiled loops take one precision at a time
    some = centers[:: -(-len(centers) // _ORIGIN_CENTERS)]
    origin = np.zeros_like(centers[0]) if features.is_sparse else np.median(some, axis=0)
    return features, origin, Centers.at(job.device, centers - origin)


def _all_distances(device: Device, X: Matrix, centers: HostArray) -> DeviceArray:
    points = device.upload(centers)
    distances = device.xp.empty((len(X), len(centers)), X.dtype)
    for rows in row_blocks(len(X), 16 * len(centers), beside=distances.nbytes):
        distances[rows] = device.xp.sqrt(squared_distances(device, X[rows], points)).T
    return distances


def _fit(job: Job, X: Any, sample_weight: Any) -> tuple[Samples, HostArray]:
    """Return the moved samples, and the centres moved with them."""
    model = job.model
    X = job.load(job.validate(X, reset=True, **_SPARSE))
    samples, variances = lloyd.centred_samples(job, X, sample_weight)
    best = lloyd.cluster(model, samples, variances, job.generator())
    model.cluster_centers_ = best.centers + samples.origin
    model.labels_ = best.labels
    model.inertia_ = best.inertia
    model.n_iter_ = best.iterations
    return samples, best.centers


_PARAMETERS = Parameters(
    *("copy_x", "max_iter", "n_clusters", "tol", "verbose"),
    algorithm=("elkan", "lloyd"),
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
            judge_fit=kmeans_verification.judge_fit,
            judge_output=kmeans_verification.judge_output,
        ),
        parameters=_PARAMETERS,
    ),
)
