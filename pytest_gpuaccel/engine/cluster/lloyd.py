"""Lloyd's iterations, seeded with the same random draws as scikit-learn's KMeans."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_array

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.cluster import _sklearn, lloyd_step
from pytest_gpuaccel.engine.cluster.lloyd_step import Centers
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.primitives import columns, groups
from pytest_gpuaccel.engine.primitives.distances import squared_distances
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, dense_block
from pytest_gpuaccel.engine.refusals import RefusedInput


class Clustering(NamedTuple):
    centers: HostArray
    labels: HostArray
    inertia: float
    iterations: int


class Samples:
    """Weighted rows, moved by `origin` if dense, so that products of them keep their digits."""

    def __init__(self, job: Job, X: Matrix, origin: HostArray, sample_weight: Any) -> None:
        self.device = job.device
        self.origin = np.zeros(X.shape[1], X.dtype)
        if not isinstance(X, CsrMatrix):
            self.origin = origin.astype(X.dtype)
            X -= job.device.upload(self.origin)
        self.X = X
        weights = job.weights(sample_weight, X)
        self.host_weights = np.ones(len(X), X.dtype) if weights is None else weights
        self.weights = job.device.xp.ones(len(X)) if weights is None else job.put(weights)

    @property
    def odds(self) -> HostArray:
        return self.host_weights / self.host_weights.sum()

    def rows(self, indices: Any) -> HostArray:
        return self.device.download(self.take(self.device.upload(np.asarray(indices, np.int64))))

    def take(self, indices: DeviceArray) -> DeviceArray:
        return self.X.dense(indices) if isinstance(self.X, CsrMatrix) else self.X[indices]

    def nearest(self, centers: Centers) -> DeviceArray:
        return lloyd_step.nearest_center(self.device, self.X, centers)

    def distances(self, centers: Centers, labels: DeviceArray) -> DeviceArray:
        return squared_distances(self.device, self.X, centers.points, labels)

    def inertia(self, centers: Centers, labels: DeviceArray) -> float:
        return float(self.device.download(self.distances(centers, labels) @ self.weights)[0])


def centred_samples(job: Job, X: Matrix, sample_weight: Any = None) -> tuple[Samples, HostArray]:
    """With each column's variance."""
    # On whole numbers the plain mean is scikit-learn's to the last bit, so ties round alike.
    mean = columns.mean(job.device, X)
    squares = columns.moments(job.device, X, shift=mean).squares
    return Samples(job, X, mean, sample_weight), (squares / len(X)).astype(X.dtype)


def cluster(
    model: Any, samples: Samples, variances: HostArray, generator: np.random.RandomState
) -> Clustering:
    """By the parameters of a KMeans, whose private attributes it sets."""
    attempts, tolerance = _sklearn.prepare_kmeans(
        model, samples.X.shape, variances, is_sparse=isinstance(samples.X, CsrMatrix)
    )
    best = _lloyd(model, samples, _seed(model, samples, generator), tolerance)
    for _ in range(attempts - 1):
        other = _lloyd(model, samples, _seed(model, samples, generator), tolerance)
        if other.inertia < best.inertia and not _sklearn.is_same_clustering(
            other.labels, best.labels, model.n_clusters
        ):
            best = other

    if (found := int(np.count_nonzero(np.bincount(best.labels)))) < model.n_clusters:
        _sklearn.warn_of_unused_clusters(model.n_clusters, found)
    return best


def _seed(model: Any, samples: Samples, generator: np.random.RandomState) -> HostArray:
    rows, features = samples.X.shape
    if not isinstance(model.init, str):
        given = check_array(model.init, dtype=samples.X.dtype, order="C")
        if given.shape != (model.n_clusters, features):
            raise RefusedInput
        return given - samples.origin
    if model.init == "random":
        return samples.rows(generator.choice(rows, model.n_clusters, replace=False, p=samples.odds))
    return samples.rows(spread_seeds(samples, model.n_clusters, generator))


def spread_seeds(samples: Samples, wanted: int, generator: np.random.RandomState) -> list[int]:
    """Greedy k-means++: of a few rows drawn by squared distance, keep the one that helps most."""
    device, xp, X = samples.device, samples.device.xp, samples.X
    trials = 2 + int(np.log(wanted))
    first = generator.choice(len(X), p=samples.odds)
    chosen = [first]
    closest = squared_distances(device, X, dense_block(X, slice(first, first + 1)))[0]
    while len(chosen) < wanted:
        cumulative = xp.cumsum(closest * samples.weights)
        marks = device.upload(generator.uniform(size=trials)) * cumulative[-1]
        candidates = xp.searchsorted(cumulative[:-1], marks)
        outcomes = squared_distances(device, X, samples.take(candidates))
        xp.minimum(outcomes, closest, out=outcomes)
        winner = int(device.download(outcomes @ samples.weights).argmin())
        chosen.append(int(device.download(candidates)[winner]))
        closest = outcomes[winner].copy()
        del cumulative, outcomes  # before the next are allocated
    return chosen


def _lloyd(model: Any, samples: Samples, seeds: HostArray, tolerance: float) -> Clustering:
    """Elkan's algorithm only skips distances, so this gives its result too."""
    device = samples.device
    say = print if model.verbose else lambda _: None
    say("Initialization complete")
    centers, labels = Centers.at(device, seeds), device.xp.zeros(len(samples.X), np.int32)
    for iteration in range(model.max_iter):
        move = lloyd_step.lloyd_step(device, samples.X, samples.weights, centers, labels)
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
    return Clustering(
        device.download(centers.points), device.download(labels), inertia, iteration + 1
    )


def _move_with_empty_clusters(
    samples: Samples, centers: Centers, labels: DeviceArray, move: lloyd_step.Move
) -> lloyd_step.Move:
    device, before = samples.device, samples.device.download(centers.points)
    sums, weights = groups.sum_rows_by_label(
        device, samples.X, labels, samples.weights, len(before)
    )
    if not weights.all():
        _refill_empty_clusters(samples, centers, labels, sums, weights)
    source = np.where(weights > 0, np.arange(len(weights)), weights.argmax())
    moved = (sums[source] / weights[source, None]).astype(before.dtype)
    shift = np.square(moved - before, dtype=np.float64).sum()
    return move._replace(centers=Centers.at(device, moved), shift=shift)


def _refill_empty_clusters(
    samples: Samples, centers: Centers, labels: DeviceArray, sums: HostArray, weights: HostArray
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
