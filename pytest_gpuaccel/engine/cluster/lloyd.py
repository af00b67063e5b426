"""Lloyd's algorithm, with scikit-learn's restarts, stopping rules and handling of empty clusters.

It lowers the inertia, sum_i w_i |x_i - c_label(i)|^2, by repeating two steps:

    label(i) = argmin_k |x_i - c_k|^2
    c_k      = sum w_i x_i / sum w_i, over the rows with label k

It stops when no label changes, or when sum_k |shift of c_k|^2 <= tol * the columns' mean variance.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.cluster import _sklearn, lloyd_runs
from pytest_gpuaccel.engine.cluster.kmeans_init import initial_centers
from pytest_gpuaccel.engine.cluster.lloyd_runs import Clustering
from pytest_gpuaccel.engine.cluster.lloyd_step import (
    Centers,
    LloydUpdate,
    lloyd_steps,
    rounded_rows,
)
from pytest_gpuaccel.engine.cluster.samples import Samples
from pytest_gpuaccel.engine.cluster.streamed_samples import AnySamples, StreamedSamples
from pytest_gpuaccel.engine.primitives import groups
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix

if TYPE_CHECKING:
    from sklearn.cluster import KMeans

_MAX_QUEUED_ITERATIONS, _MAX_RUNS_TOGETHER = 8, 32


def run_kmeans(
    model: KMeans, samples: AnySamples, variances: HostArray, generator: np.random.RandomState
) -> Clustering:
    """Return the best of `n_init` runs with the model's parameters. Set its private attributes."""
    n_init, tolerance = _sklearn.prepare_kmeans(
        model, samples.X.shape, variances, is_sparse=isinstance(samples.X, CsrMatrix)
    )
    runs = _runs(model, samples, n_init, tolerance, generator)
    best = next(runs)
    for other in runs:
        if other.inertia < best.inertia and not _sklearn.is_same_clustering(
            other.labels, best.labels, model.n_clusters
        ):
            best = other

    # A few of the labels mostly show every cluster, and counting all takes as long as ten steps.
    some = best.labels[:: len(best.labels) // (64 * model.n_clusters) + 1]
    if _n_distinct(some) < model.n_clusters > (n_distinct := _n_distinct(best.labels)):
        _sklearn.warn_of_unused_clusters(model.n_clusters, n_distinct)
    return best


def _runs(
    model: KMeans,
    samples: AnySamples,
    n_init: int,
    tolerance: float,
    generator: np.random.RandomState,
) -> Iterator[Clustering]:
    """Yield each start's result. Only the starts take draws, so they can all be drawn first."""
    starts = (initial_centers(model, samples, generator) for _ in range(n_init))
    if model.verbose or not (
        isinstance(samples, Samples) and lloyd_runs.suits(samples, model.n_clusters, n_init)
    ):
        yield from (_run_lloyd(model, samples, each, tolerance) for each in starts)
        return
    while some := list(islice(starts, _MAX_RUNS_TOGETHER)):
        found = lloyd_runs.run_together(samples, some, int(model.max_iter), float(tolerance))
        for start, result in zip(some, found, strict=True):
            yield result or _run_lloyd(model, samples, start, tolerance)


def _n_distinct(labels: HostArray) -> int:
    return int(np.count_nonzero(np.bincount(labels)))


def _run_lloyd(
    model: KMeans, samples: AnySamples, initial: HostArray, tolerance: float
) -> Clustering:
    """Run from one start. Elkan's algorithm only skips distances, so this gives its result too."""
    device = samples.device
    log = print if model.verbose else lambda _: None
    log("Initialization complete")
    centers = Centers.upload(device, initial)
    steps = (
        _streamed_steps(samples, centers)
        if isinstance(samples, StreamedSamples)
        else _steps(
            samples, centers, model.max_iter, 1 if model.verbose else _MAX_QUEUED_ITERATIONS
        )
    )
    # They lie where the samples do.
    labels: Any
    for iteration, (labels, update) in enumerate(steps):
        if model.verbose:
            log(f"Iteration {iteration}, inertia {samples.inertia(centers, labels)}.")
        centers, shift = update.centers, update.center_shift
        if iteration and not update.labels_changed:
            log(f"Converged at iteration {iteration}: strict convergence.")
            break
        if shift <= tolerance or iteration + 1 == model.max_iter:
            if shift <= tolerance:
                log(f"Converged at iteration {iteration}: center shift {shift} within tolerance.")
            labels = samples.nearest_centers(centers)
            break
    inertia = samples.inertia(centers, labels)
    labels = labels if isinstance(samples, StreamedSamples) else device.download(labels)
    return Clustering(device.download(centers.points), labels, inertia, iteration + 1)


def _steps(
    samples: Samples, centers: Centers, max_iter: int, max_queued: int
) -> Iterator[tuple[DeviceArray, LloydUpdate]]:
    """Yield the labels and each update. Only a step that changes no label is sure to have its own.

    The longer a run has gone on, the more steps are queued before the host reads their results.
    """
    device, X, n_done = samples.device, samples.X, 0
    labels, rounded = (
        device.xp.zeros(len(X), np.int32),
        rounded_rows(device, X, len(centers.points)),
    )
    while n_done < max_iter:
        count = min(1 + n_done // 4, max_queued, max_iter - n_done)
        updates = lloyd_steps(device, X, samples.weights, centers, labels, rounded, count)
        for update in updates:
            ends_queue = update.has_empty_cluster or not update.labels_changed
            if ends_queue and update is not updates[-1]:
                labels = samples.nearest_centers(centers)
            kept = update
            if update.has_empty_cluster:
                kept = _update_with_empty_clusters(samples, centers, labels, update)
            yield labels, kept
            centers, n_done = kept.centers, n_done + 1
            if ends_queue:
                break


def _streamed_steps(
    samples: StreamedSamples, centers: Centers
) -> Iterator[tuple[HostArray, LloydUpdate]]:
    """Yield the new labels and centres of each pass."""
    labels = np.zeros(len(samples.X), np.int32)
    while True:
        labels, labels_changed, totals = samples.relabel(centers, labels)
        sums, weights = totals[:, :-1], totals[:, -1]
        if not weights.all():
            distances = samples.squared_distances(centers, labels)
            _relocate_empty_clusters(samples, distances, labels, sums, weights)
        centers, shift = _centers_from_sums(samples.device, centers, sums, weights)
        yield labels, LloydUpdate(centers, shift, labels_changed, has_empty_cluster=False)


def _update_with_empty_clusters(
    samples: Samples, centers: Centers, labels: DeviceArray, update: LloydUpdate
) -> LloydUpdate:
    """Compute the new centres again, on the host."""
    device, n_clusters = samples.device, len(centers.points)
    sums, weights = groups.sum_rows_by_label(device, samples.X, labels, samples.weights, n_clusters)
    if not weights.all():
        distances = device.download(samples.squared_distances(centers, labels))[0]
        _relocate_empty_clusters(samples, distances, device.download(labels), sums, weights)
    new, shift = _centers_from_sums(device, centers, sums, weights)
    return update._replace(centers=new, center_shift=shift)


def _centers_from_sums(
    device: Device, centers: Centers, sums: HostArray, weights: HostArray
) -> tuple[Centers, float]:
    """Return the new centres and their squared shift. One that is empty goes to the heaviest."""
    old = device.download(centers.points)
    source = np.where(weights > 0, np.arange(len(weights)), weights.argmax())
    new = (sums[source] / weights[source, None]).astype(old.dtype)
    return Centers.upload(device, new), np.square(new - old, dtype=np.float64).sum()


def _relocate_empty_clusters(
    samples: AnySamples,
    distances: HostArray,
    labels: HostArray,
    sums: HostArray,
    weights: HostArray,
) -> None:
    """Give each empty cluster one of the rows that lie farthest from their centres."""
    empty = np.flatnonzero(weights == 0)
    if not distances.any():
        return
    # The partition's order decides which cluster gets which row, so it must be NumPy's.
    farthest = np.argpartition(distances.astype(samples.X.dtype), -len(empty))[::-1][: len(empty)]
    old_labels = labels[farthest]
    rows, row_weights = samples.download_rows(farthest), samples.host_weights[farthest]
    for new_label, old_label, row, weight in zip(empty, old_labels, rows, row_weights, strict=True):
        contribution = row.astype(np.float64) * weight
        sums[old_label] -= contribution
        weights[old_label] -= weight
        sums[new_label], weights[new_label] = contribution, weight
