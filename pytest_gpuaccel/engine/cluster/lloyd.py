"""Lloyd's algorithm, with scikit-learn's restarts, stopping rules and handling of empty clusters.

It lowers the inertia, sum_i w_i |x_i - c_label(i)|^2, by repeating two steps:

    label(i) = argmin_k |x_i - c_k|^2
    c_k      = sum w_i x_i / sum w_i, over the rows with label k

It stops when no label changes, or when sum_k |shift of c_k|^2 <= tol * the columns' mean variance.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.cluster import _sklearn
from pytest_gpuaccel.engine.cluster.kmeans_init import initial_centers
from pytest_gpuaccel.engine.cluster.lloyd_step import Centers, LloydUpdate, lloyd_step, rounded_rows
from pytest_gpuaccel.engine.cluster.samples import Samples
from pytest_gpuaccel.engine.primitives import groups
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix

if TYPE_CHECKING:
    from sklearn.cluster import KMeans


class Clustering(NamedTuple):
    """The result of k-means. The centres are relative to the samples' origin."""

    centers: HostArray
    labels: HostArray
    inertia: float
    n_iter: int


def run_kmeans(
    model: KMeans, samples: Samples, variances: HostArray, generator: np.random.RandomState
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


def _run_lloyd(model: KMeans, samples: Samples, initial: HostArray, tolerance: float) -> Clustering:
    """Run from one start. Elkan's algorithm only skips distances, so this gives its result too."""
    device = samples.device
    log = print if model.verbose else lambda _: None
    log("Initialization complete")
    centers, labels = Centers.upload(device, initial), device.xp.zeros(len(samples.X), np.int32)
    rounded = rounded_rows(device, samples.X, model.n_clusters)
    for iteration in range(model.max_iter):
        update = lloyd_step(device, samples.X, samples.weights, centers, labels, rounded)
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
    return Clustering(
        device.download(centers.points), device.download(labels), inertia, iteration + 1
    )


def _update_with_empty_clusters(
    samples: Samples, centers: Centers, labels: DeviceArray, update: LloydUpdate
) -> LloydUpdate:
    """Compute the new centres again on the host. One that stays empty goes to the heaviest."""
    device, old = samples.device, samples.device.download(centers.points)
    sums, weights = groups.sum_rows_by_label(device, samples.X, labels, samples.weights, len(old))
    if not weights.all():
        _relocate_empty_clusters(samples, centers, labels, sums, weights)
    source = np.where(weights > 0, np.arange(len(weights)), weights.argmax())
    new = (sums[source] / weights[source, None]).astype(old.dtype)
    shift = np.square(new - old, dtype=np.float64).sum()
    return update._replace(centers=Centers.upload(device, new), center_shift=shift)


def _relocate_empty_clusters(
    samples: Samples, centers: Centers, labels: DeviceArray, sums: HostArray, weights: HostArray
) -> None:
    """Give each empty cluster one of the rows that lie farthest from their centres."""
    empty = np.flatnonzero(weights == 0)
    distances = samples.device.download(samples.squared_distances(centers, labels))[0]
    if not distances.any():
        return
    # The partition's order decides which cluster gets which row, so it must be NumPy's.
    farthest = np.argpartition(distances.astype(samples.X.dtype), -len(empty))[::-1][: len(empty)]
    old_labels = samples.device.download(labels)[farthest]
    rows, row_weights = samples.download_rows(farthest), samples.host_weights[farthest]
    for new_label, old_label, row, weight in zip(empty, old_labels, rows, row_weights, strict=True):
        contribution = row.astype(np.float64) * weight
        sums[old_label] -= contribution
        weights[old_label] -= weight
        sums[new_label], weights[new_label] = contribution, weight
