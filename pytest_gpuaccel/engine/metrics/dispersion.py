"""The scores of Calinski and Harabasz and of Davies and Bouldin, from the clusters' centroids."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.labels import check_targets
from pytest_gpuaccel.engine.metrics import _sklearn, verification
from pytest_gpuaccel.engine.metrics.clusters import as_score, number_clusters
from pytest_gpuaccel.engine.metrics.distances import distances, quickest_form, squared_norms
from pytest_gpuaccel.engine.metrics.names import Metric
from pytest_gpuaccel.engine.parameters import ANYTHING, Parameters
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.groups import LabelGroups
from pytest_gpuaccel.engine.spec import FunctionSpec

# NumPy's `allclose` takes a distance up to this for zero.
_NEARLY_ZERO = 1e-8


class _Clusters(NamedTuple):
    groups: LabelGroups
    sizes: HostArray
    # Relative to the first.
    centroids: HostArray
    # From each row to its centroid.
    squared_distances: DeviceArray
    dtype: np.dtype[Any]


def calinski_harabasz_score(
    job: Job[BaseEstimator], X: UserInput, labels: UserInput
) -> float | np.floating:
    clusters = _clusters(job, X, labels)
    within = float(clusters.squared_distances.sum())
    if within == 0:
        return 1.0
    sizes, centroids = clusters.sizes, clusters.centroids
    n_rows, n_clusters = int(sizes.sum()), len(sizes)
    between = sizes @ np.square(centroids - sizes @ centroids / n_rows).sum(axis=1)
    score = between * (n_rows - n_clusters) / (within * (n_clusters - 1))
    if _sklearn.SCORES_ARE_PYTHON_FLOATS:
        return float(score)
    return type(0.0 + clusters.dtype.type(0))(score)  # which depends on NumPy's release


def davies_bouldin_score(
    job: Job[BaseEstimator], X: UserInput, labels: UserInput
) -> float | np.floating:
    device, xp, clusters = job.device, job.device.xp, _clusters(job, X, labels)
    sums, _ = clusters.groups.sums(xp.sqrt(clusters.squared_distances)[:, None])
    radii = sums[:, 0] / clusters.sizes
    centroids, on_device = quickest_form(job.put(clusters.centroids)), job.put(radii)
    total = farthest = 0.0
    for rows in row_blocks(len(radii), 32 * len(radii)):
        apart = distances(device, Metric("euclidean"), centroids[rows], centroids)
        ratios = (on_device[rows, None] + on_device) / xp.where(apart == 0, np.inf, apart)
        total += float(ratios.max(axis=1).sum())
        farthest = max(farthest, float(apart.max()))
    if min(radii.max(), farthest) <= _NEARLY_ZERO:
        return 0.0
    return as_score(np.float64(total / len(radii)))


def _clusters(job: Job[BaseEstimator], X: UserInput, labels: UserInput) -> _Clusters:
    features = job.validate_unnamed(X, "numeric")
    numbers, sizes = number_clusters(check_targets(labels, len(features.array)))
    groups, rows = LabelGroups.upload(job.device, numbers, len(sizes)), job.load_dense(features)
    centroids = groups.center_relative(rows)
    return _Clusters(groups, sizes, centroids, squared_norms(job.device, rows), rows.dtype)


FUNCTIONS = tuple(
    FunctionSpec(
        function.__name__,
        function,
        Parameters(labels=(ANYTHING,)),
        judge=verification.judge_dispersion,
    )
    for function in (calinski_harabasz_score, davies_bouldin_score)
)
