"""The samples of k-means where they are streamed. Their labels stay on the host too."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.cluster.lloyd_step import Centers, nearest_centers
from pytest_gpuaccel.engine.cluster.samples import Samples
from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.primitives import groups
from pytest_gpuaccel.engine.primitives.columns import reduce_on_device
from pytest_gpuaccel.engine.primitives.distances import squared_distances
from pytest_gpuaccel.engine.primitives.streamed import Rows, Streamed, blocks_of, put_beside


class StreamedSamples:
    """As `Samples`, for rows that pass through the device in blocks."""

    def __init__(
        self, job: Job[BaseEstimator], X: Streamed, origin: HostArray, sample_weight: UserInput
    ) -> None:
        self.device, self.origin = job.device, origin.astype(X.dtype)
        if not X.is_sparse:  # as in a score, whose origin is then zero
            X -= job.device.upload(self.origin)
        self.X = X
        weights = job.weights(sample_weight, X)
        self.host_weights = np.ones(len(X), X.dtype) if weights is None else weights
        self.weights = job.put_weights(weights, X)

    @property
    def probabilities(self) -> HostArray:
        """The weights, scaled to add up to 1."""
        return self.host_weights / self.host_weights.sum()

    def download_rows(self, indices: ArrayLike) -> HostArray:
        """Return those rows, relative to the origin."""
        return self.device.download(self.X[np.asarray(indices, np.int64)])

    def weights_or_ones(self, weights: DeviceArray | None, n_rows: int) -> DeviceArray:
        """Return a block's weights. Ones are made on the device, and never travel."""
        return self.device.xp.ones(n_rows) if weights is None else weights

    def relabel(self, centers: Centers, labels: HostArray) -> tuple[HostArray, bool, HostArray]:
        """Take one pass, and return the new labels and whether any changed.

        Also return each cluster's weighted sum of rows, with its weight as a last column.
        """
        device, n_clusters = self.device, len(centers.points)
        sums, changed = device.xp.zeros((n_clusters, self.X.shape[1] + 1)), device.xp.zeros(1)

        def label(block: DeviceArray, own: DeviceArray, weights: DeviceArray | None) -> DeviceArray:
            nearest_centers(device, block, centers, own, changed)
            weights = self.weights_or_ones(weights, len(block))
            partials = groups.partial_sums_by_label(device, block, own, weights, n_clusters)
            device.xp.add(sums, reduce_on_device(device, partials), out=sums)
            return own

        new = self.X.map_rows(label, put_beside(device, self.X, labels), self.weights)
        return new, bool(device.download(changed)[0]), device.download(sums)

    def nearest_centers(self, centers: Centers) -> HostArray:
        """Return the index of each row's nearest centre."""
        return self.X.map_rows(lambda block: nearest_centers(self.device, block, centers))

    def squared_distances(self, centers: Centers, labels: HostArray) -> HostArray:
        """Return each sample's squared distance to its own centre."""

        def distances(block: DeviceArray, own: DeviceArray) -> DeviceArray:
            return squared_distances(self.device, block, centers.points, own)[0]

        return self.X.map_rows(distances, put_beside(self.device, self.X, labels))

    def inertia(self, centers: Centers, labels: HostArray | None) -> float:
        """Return the weighted sum of the squared distances to those centres, or to the nearest."""
        device, total = self.device, self.device.xp.zeros(1)
        streamed = None if labels is None else put_beside(device, self.X, labels)
        for _, block, given, weights in blocks_of(self.X, streamed, self.weights):
            own = nearest_centers(device, block, centers) if given is None else given
            distances = squared_distances(device, block, centers.points, own)
            total += distances @ self.weights_or_ones(weights, len(block))
        return float(device.download(total)[0])


AnySamples: TypeAlias = Samples | StreamedSamples


def samples_of(
    job: Job[BaseEstimator], X: Rows, origin: HostArray, sample_weight: UserInput
) -> AnySamples:
    """Return the kind that suits the rows."""
    if isinstance(X, Streamed):
        return StreamedSamples(job, X, origin, sample_weight)
    return Samples(job, X, origin, sample_weight)
