"""Lloyd's algorithm, with scikit-learn's restarts, stopping rules and handling of empty clusters.

It lowers the inertia, sum_i w_i |x_i - c_label(i)|^2, by repeating two steps:

    label(i) = argmin_k |x_i - c_k|^2
    c_k      = sum w_i x_i / sum w_i, over the rows with label k

It stops when no label changes, or when sum_k |shift of c_k|^2 <= tol * the columns' mean variance.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.cluster import _sklearn
from pytest_gpuaccel.engine.cluster.kmeans_init import initial_centers
from pytest_gpuaccel.engine.cluster.lloyd_step import Centers, LloydUpdate, lloyd_step
from pytest_gpuaccel.engine.cluster.samples import Samples
from pytest_gpuaccel.engine.cluster.streamed_samples import StreamedSamples
from pytest_gpuaccel.engine.primitives import groups
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix

if TYPE_CHECKING:
    from sklearn.cluster import KMeans

_Samples: TypeAlias = Samples | StreamedSamples


class Clustering(NamedTuple):
    """The result of k-means. The centres are relative to the samples' origin."""

    centers: HostArray
    labels: HostArray
    inertia: float
    n_iter: int


def run_kmeans(
    model: KMeans, samples: _Samples, variances: HostArray, generator: np.random.RandomState
) -> Clustering:
    """Return the best of `n_init` runs with the model's parameters. Set its private attributes."""
    n_init, tolerance = _sklearn.prepare_kmeans(
        model, samples.X.shape, variances, is_sparse=isinstance(samples.X, CsrMatrix)
    )
    best = _run_lloyd(model, samples, initial_centers(model, samples, generator), tolerance)
    for _ in range(n_init - 1):
        other = _run_lloyd(model, samples, initial_centers(model, samples, generator), tolerance)
        if other.inertia < best.inertia and not _sklearn.is_same_clustering(
            other.labels, best.labels, model.n_clusters
        ):
            best = other

    if (n_distinct := int(np.count_nonzero(np.bincount(best.labels)))) < model.n_clusters:
        _sklearn.warn_of_unused_clusters(model.n_clusters, n_distinct)
    return best


def _run_lloyd(
    model: KMeans, samples: _Samples, initial: HostArray, tolerance: float
) -> Clustering:
    """Run from one start. Elkan's algorithm only skips distances, so this gives its result too."""
    device = samples.device
    log = print if model.verbose else lambda _: None
    log("Initialization complete")
    is_streamed, centers = isinstance(samples, StreamedSamples), Centers.upload(device, initial)
    # They lie where the samples do.
    labels: Any = (np if is_streamed else device.xp).zeros(len(samples.X), np.int32)
    for iteration in range(model.max_iter):
        if isinstance(samples, StreamedSamples):
            labels, update = _streamed_step(samples, centers, labels)
        else:
            update = lloyd_step(device, samples.X, samples.weights, centers, labels)
            if update.has_empty_cluster:
                update = _update_with_empty_clusters(samples, centers, labels, update)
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
    labels = labels if is_streamed else device.download(labels)
    return Clustering(device.download(centers.points), labels, inertia, iteration + 1)


def _streamed_step(
    samples: StreamedSamples, centers: Centers, labels: HostArray
) -> tuple[HostArray, LloydUpdate]:
    """Return the new labels and centres, from one pass."""
    labels, labels_changed, totals = samples.relabel(centers, labels)
    sums, weights = totals[:, :-1], totals[:, -1]
    if not weights.all():
        distances = samples.squared_distances(centers, labels)
        _relocate_empty_clusters(samples, distances, labels, sums, weights)
    new, shift = _centers_from_sums(samples.device, centers, sums, weights)
    return labels, LloydUpdate(new, shift, labels_changed, has_empty_cluster=False)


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
    samples: _Samples, distances: HostArray, labels: HostArray, sums: HostArray, weights: HostArray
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
