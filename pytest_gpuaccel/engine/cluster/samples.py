"""The weighted rows that k-means clusters, on the device."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.cluster.lloyd_step import Centers, nearest_centers
from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.distances import squared_distances
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.primitives.streamed import Rows


class Samples:
    """Holds `X` and its weights.

    It subtracts `origin` from dense rows in place, so that dot products keep their digits.
    For sparse rows, the attribute `origin` is zero.
    """

    def __init__(
        self, job: Job[BaseEstimator], X: Matrix, origin: HostArray, sample_weight: UserInput
    ) -> None:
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
    def probabilities(self) -> HostArray:
        """The weights, scaled to add up to 1."""
        return self.host_weights / self.host_weights.sum()

    def download_rows(self, indices: ArrayLike) -> HostArray:
        """Return those rows as a dense array on the host."""
        return self.device.download(self.take(self.device.upload(np.asarray(indices, np.int64))))

    def take(self, indices: DeviceArray) -> DeviceArray:
        """Return those rows as a dense array on the device."""
        return self.X.dense(indices) if isinstance(self.X, CsrMatrix) else self.X[indices]

    def nearest_centers(self, centers: Centers) -> DeviceArray:
        """Return the index of each row's nearest centre."""
        return nearest_centers(self.device, self.X, centers)

    def squared_distances(self, centers: Centers, labels: DeviceArray) -> DeviceArray:
        """Return each sample's squared distance to its own centre, in a single row."""
        return squared_distances(self.device, self.X, centers.points, labels)

    def inertia(self, centers: Centers, labels: DeviceArray) -> float:
        """Return the weighted sum of the squared distances to the centres."""
        total = self.squared_distances(centers, labels) @ self.weights
        return float(self.device.download(total)[0])


def center_samples(
    job: Job[BaseEstimator], X: Matrix, sample_weight: UserInput = None
) -> tuple[Samples, HostArray]:
    """Return the samples with their mean as the origin, and each column's variance."""
    mean, variances = mean_and_variances(job.device, X)
    return Samples(job, X, mean, sample_weight), variances


def mean_and_variances(device: Device, X: Rows) -> tuple[HostArray, HostArray]:
    """Return those of each column, without weights."""
    # On whole numbers the plain mean is scikit-learn's to the last bit, so ties round alike.
    mean, moments = columns.central_moments(device, X)
    return mean, (moments.squares / len(X)).astype(X.dtype)
