"""KMeans: Lloyd's iterations, seeded with the same random draws as scikit-learn's."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_array

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.comparison import Agreement
from pytest_gpuaccel.backends.cupy import stock_warnings
from pytest_gpuaccel.backends.cupy.agreement import fits, outputs
from pytest_gpuaccel.backends.cupy.job import COMPRESSED, Features, Job, RefusedInput
from pytest_gpuaccel.backends.cupy.numerics import clusters, columns
from pytest_gpuaccel.backends.cupy.numerics.blocks import row_blocks
from pytest_gpuaccel.backends.cupy.numerics.clusters import Centers
from pytest_gpuaccel.backends.cupy.numerics.sparse import Matrix, SparseRows, dense_block
from pytest_gpuaccel.backends.cupy.support import Rule, Support
from pytest_gpuaccel.device.interface import Device, DeviceArray, HostArray

_SPARSE: dict[str, Any] = {"accept_sparse": COMPRESSED, "accept_large_sparse": False}


class _Clustering(NamedTuple):
    centers: HostArray
    labels: HostArray
    inertia: float
    iterations: int


class _Samples:
    """Weighted rows, moved by `origin` if dense, so that products of them keep their digits."""

    def __init__(self, job: Job, X: Matrix, origin: HostArray, sample_weight: Any) -> None:
        self.device = job.device
        self.origin = np.zeros(X.shape[1], X.dtype)
        if not isinstance(X, SparseRows):
            self.origin = origin.astype(X.dtype)
            X -= job.device.upload(self.origin)
        self.X = X
        weights = job.weights(sample_weight, X)
        self.host_weights = np.ones(len(X), X.dtype) if weights is None else weights
        self.weights = job.device.xp.ones(len(X)) if weights is None else job.put(weights)

    def rows(self, indices: Any) -> HostArray:
        return self.device.download(self.take(self.device.upload(np.asarray(indices, np.int64))))

    def take(self, indices: DeviceArray) -> DeviceArray:
        return self.X.dense(indices) if isinstance(self.X, SparseRows) else self.X[indices]

    def nearest(self, centers: Centers) -> DeviceArray:
        return clusters.nearest_center(self.device, self.X, centers)

    def distances(self, centers: Centers, labels: DeviceArray) -> DeviceArray:
        return clusters.squared_distances(self.device, self.X, centers.points, labels)

    def inertia(self, centers: Centers, labels: DeviceArray) -> float:
        return float(self.device.download(self.distances(centers, labels) @ self.weights)[0])


def fit(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> None:
    _fit(job, X, sample_weight)


def fit_predict(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    _fit(job, X, sample_weight)
    return job.device.upload(job.model.labels_) if job.stays_on_device else job.model.labels_


def fit_transform(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    samples, centers = _fit(job, X, sample_weight)
    return job.output(_all_distances(job.device, samples.X, centers))


def predict(job: Job, X: Any) -> Any:
    features, origin, centers = _validate_beside_centers(job, X)
    on_device = job.device.upload(origin)

    def nearest(X: Matrix) -> DeviceArray:
        if not features.is_sparse:
            X -= on_device
        return clusters.nearest_center(job.device, X, centers)

    return job.map_rows(features, nearest)


def score(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> float:
    features, origin, centers = _validate_beside_centers(job, X)
    samples = _Samples(job, job.load(features), origin, sample_weight)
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
    origin = np.zeros_like(centers[0]) if features.is_sparse else np.median(centers, axis=0)
    return features, origin, Centers.at(job.device, centers - origin)


def _all_distances(device: Device, X: Matrix, centers: HostArray) -> DeviceArray:
    points = device.upload(centers)
    distances = device.xp.empty((len(X), len(centers)), X.dtype)
    for rows in row_blocks(len(X), 16 * len(centers), beside=distances.nbytes):
        distances[rows] = device.xp.sqrt(clusters.squared_distances(device, X[rows], points)).T
    return distances


def _fit(job: Job, X: Any, sample_weight: Any) -> tuple[_Samples, HostArray]:
    """Return the moved samples, and the centres moved with them."""
    model = job.model
    X = job.load(job.validate(X, reset=True, **_SPARSE))
    spread = columns.spread(job.device, X)
    variances = (spread.squares / len(X)).astype(X.dtype)
    attempts, tolerance = sklearn_private.prepare_kmeans(model, X.shape, variances)
    samples = _Samples(job, X, spread.mean, sample_weight)
    generator = job.generator()

    best = _lloyd(model, samples, _seed(model, samples, generator), tolerance)
    for _ in range(attempts - 1):
        other = _lloyd(model, samples, _seed(model, samples, generator), tolerance)
        if other.inertia < best.inertia and not sklearn_private.is_same_clustering(
            other.labels, best.labels, model.n_clusters
        ):
            best = other

    if (found := int(np.count_nonzero(np.bincount(best.labels)))) < model.n_clusters:
        stock_warnings.unused_clusters(model.n_clusters, found)
    model.cluster_centers_ = best.centers + samples.origin
    model.labels_ = best.labels
    model.inertia_ = best.inertia
    model.n_iter_ = best.iterations
    return samples, best.centers


def _seed(model: Any, samples: _Samples, generator: np.random.RandomState) -> HostArray:
    rows, features = samples.X.shape
    if not isinstance(model.init, str):
        given = check_array(model.init, dtype=samples.X.dtype, order="C")
        if given.shape != (model.n_clusters, features):
            raise RefusedInput
        return given - samples.origin
    odds = samples.host_weights / samples.host_weights.sum()
    if model.init == "random":
        return samples.rows(generator.choice(rows, model.n_clusters, replace=False, p=odds))
    first = generator.choice(rows, p=odds)
    return samples.rows(_spread_seeds(samples, first, model.n_clusters, generator))


def _spread_seeds(
    samples: _Samples, first: int, wanted: int, generator: np.random.RandomState
) -> list[int]:
    """Greedy k-means++: of a few rows drawn by squared distance, keep the one that helps most."""
    device, xp, X = samples.device, samples.device.xp, samples.X
    trials = 2 + int(np.log(wanted))
    chosen = [first]
    closest = clusters.squared_distances(device, X, dense_block(X, slice(first, first + 1)))[0]
    while len(chosen) < wanted:
        cumulative = xp.cumsum(closest * samples.weights)
        marks = device.upload(generator.uniform(size=trials)) * cumulative[-1]
        candidates = xp.searchsorted(cumulative[:-1], marks)
        outcomes = clusters.squared_distances(device, X, samples.take(candidates))
        xp.minimum(outcomes, closest, out=outcomes)
        winner = int(device.download(outcomes @ samples.weights).argmin())
        chosen.append(int(device.download(candidates)[winner]))
        closest = outcomes[winner].copy()
        del cumulative, outcomes  # before the next are allocated
    return chosen


def _lloyd(model: Any, samples: _Samples, seeds: HostArray, tolerance: float) -> _Clustering:
    """Elkan's algorithm only skips distances, so this gives its result too."""
    device = samples.device
    say = print if model.verbose else lambda _: None
    say("Initialization complete")
    centers, labels = Centers.at(device, seeds), device.xp.zeros(len(samples.X), np.int32)
    for iteration in range(model.max_iter):
        move = clusters.lloyd_step(device, samples.X, samples.weights, centers, labels)
        if move.has_empty_cluster:
            move = _move_with_empty_clusters(samples, centers, labels, move)
        if model.verbose:
            say(f"Iteration {iteration}, inertia {samples.inertia(centers, labels)}.")
        centers, shift = move.centers, move.shift
        if iteration and not move.relabelled:
            say(f"Converged at iteration {iteration}: strict convergence.")
            break
        if shift <= tolerance or iteration + 1 == model.max_iter:
            if shift <= tolerance:
                say(f"Converged at iteration {iteration}: center shift {shift} within tolerance.")
            labels = samples.nearest(centers)
            break
    inertia = samples.inertia(centers, labels)
    return _Clustering(
        device.download(centers.points), device.download(labels), inertia, iteration + 1
    )


def _move_with_empty_clusters(
    samples: _Samples, centers: Centers, labels: DeviceArray, move: clusters.Move
) -> clusters.Move:
    device, before = samples.device, samples.device.download(centers.points)
    sums, weights = clusters.cluster_sums(device, samples.X, labels, samples.weights, len(before))
    if not weights.all():
        _refill_empty_clusters(samples, centers, labels, sums, weights)
    source = np.where(weights > 0, np.arange(len(weights)), weights.argmax())
    moved = (sums[source] / weights[source, None]).astype(before.dtype)
    shift = np.square(moved - before, dtype=np.float64).sum()
    return move._replace(centers=Centers.at(device, moved), shift=shift)


def _refill_empty_clusters(
    samples: _Samples, centers: Centers, labels: DeviceArray, sums: HostArray, weights: HostArray
) -> None:
    """Give each empty cluster one of the rows that lie farthest from their centres."""
    empty = np.flatnonzero(weights == 0)
    distances = samples.device.download(samples.distances(centers, labels))[0]
    if not distances.any():
        return
    # The partition's order decides which cluster gets which row, so it must be NumPy's.
    farthest = np.argpartition(distances.astype(samples.X.dtype), -len(empty))[::-1][: len(empty)]
    donors = samples.device.download(labels)[farthest]
    moves = zip(empty, donors, samples.rows(farthest), samples.host_weights[farthest], strict=True)
    for cluster, donor, row, weight in moves:
        contribution = row.astype(np.float64) * weight
        sums[donor] -= contribution
        weights[donor] -= weight
        sums[cluster], weights[cluster] = contribution, weight


SUPPORTED = (
    Support(
        "KMeans",
        {
            "fit": fit,
            "fit_predict": fit_predict,
            "fit_transform": fit_transform,
            "predict": predict,
            "score": score,
            "transform": transform,
        },
        (Rule("init", callable, "a callable", "pass its centres as an array, or use 'k-means++'"),),
        agreement=Agreement(
            judged=("cluster_centers_", "labels_", "inertia_", "n_iter_"),
            judge_fit=fits.kmeans,
            judge_output=outputs.kmeans,
        ),
    ),
)
