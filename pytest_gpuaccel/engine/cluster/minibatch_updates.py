"""A run of mini-batch k-means' steps on the device. kernels/minibatch.cuh has the equations."""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, WARP_SIZE, Kernel
from pytest_gpuaccel.engine.cluster.lloyd_step import Centers, nearest_centers
from pytest_gpuaccel.engine.cluster.streamed_samples import AnySamples, StreamedSamples
from pytest_gpuaccel.engine.primitives.distances import squared_distances
from pytest_gpuaccel.engine.primitives.groups import partial_sums_by_label
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, take_rows

_UPDATE_MINIBATCH_CENTERS = Kernel.for_module(__file__, "update_minibatch_centers")
_TAKE_MINIBATCH_STEPS = Kernel.for_module(__file__, "take_minibatch_steps")._replace(
    is_cooperative=True
)

# Up to so much work in a dense step, its own launches would take longer than it does.
MAX_FUSED_STEP_WORK = 1 << 29
_MAX_BLOCKS, _WARPS = 264, BLOCK_THREADS // WARP_SIZE
# As `Statistic` in minibatch.cuh.
_COUNTS, _SHIFTS, _INERTIAS = range(3)


class _Course(NamedTuple):
    n_clusters: int
    n_features: int
    centers: DeviceArray
    biases: DeviceArray
    statistics: DeviceArray

    def after(self, n_steps: int) -> Centers:
        return Centers(self.centers[n_steps], self.biases[n_steps])


class _Batches(NamedTuple):
    n_steps: int
    size: int
    X: DeviceArray
    indices: DeviceArray | None
    weights: DeviceArray


class _MinibatchWork(NamedTuple):
    counters: DeviceArray
    by_column: DeviceArray
    labels: DeviceArray
    distances: DeviceArray
    partials: DeviceArray


class Step(NamedTuple):
    """The result of one batch."""

    course: _Course
    # How many steps of the course lead to it.
    number: int
    # The weight of all the rows that each centre has been given.
    counts: HostArray
    # The batch's, at the centres before the step.
    inertia: float
    # The square of how far each centre moved.
    shifts: HostArray

    @property
    def centers(self) -> Centers:
        return self.course.after(self.number)

    @property
    def earlier_points(self) -> DeviceArray:
        """The centres before the step."""
        return self.course.centers[self.number - 1]


def take_steps(
    samples: AnySamples,
    indices: HostArray | None,
    weights: DeviceArray,
    centers: Centers,
    counts: HostArray,
) -> list[Step]:
    """Take a step for each row of `indices` and of `weights`, with one wait for the results.

    With no `indices`, all the samples are the one batch.
    """
    device, (n_steps, size), (n_clusters, n_features) = (
        samples.device,
        weights.shape,
        centers.points.shape,
    )
    statistics = np.zeros((1 + n_steps, 3, n_clusters))
    statistics[0, _COUNTS] = counts
    points = device.xp.empty((1 + n_steps, n_clusters, n_features), centers.points.dtype)
    points[0], biases = centers.points, device.xp.empty((1 + n_steps, n_clusters), points.dtype)
    course = _Course(n_clusters, n_features, points, biases, device.upload(statistics))
    # One thread block moves each centre, which is slow for few of them.
    work = max(size, 256) * max(n_features, 128) * (n_clusters + 2048 // n_clusters)
    if isinstance(samples.X, CsrMatrix) or work > MAX_FUSED_STEP_WORK:
        for step, own_weights in enumerate(weights):
            X = cast("Matrix", samples.X) if indices is None else rows_at(samples, indices[step])
            _take_step(
                device, course, step, X, own_weights, course.after(step) if step else centers
            )
    else:
        _take_all_steps(device, course, _as_batches(samples, indices, weights))
    return [
        Step(
            course,
            number,
            own[_COUNTS].astype(counts.dtype),
            float(own[_INERTIAS].sum()),
            own[_SHIFTS],
        )
        for number, own in enumerate(device.download(course.statistics)[1:], 1)
    ]


def rows_at(samples: AnySamples, indices: HostArray) -> Matrix:
    """Return a copy of those rows on the device."""
    if isinstance(samples, StreamedSamples):
        return samples.X[indices]
    return take_rows(samples.X, samples.device.upload(indices))


def _take_step(
    device: Device, course: _Course, step: int, X: Matrix, weights: DeviceArray, centers: Centers
) -> None:
    labels = nearest_centers(device, X, centers)
    distances = squared_distances(device, X, centers.points, labels)
    course.statistics[step + 1, _INERTIAS, 0] = (distances * weights).sum()
    partials = partial_sums_by_label(device, X, labels, weights, course.n_clusters)
    arguments = course, step, partials, len(partials)
    device.launch(_UPDATE_MINIBATCH_CENTERS, X.dtype, course.n_clusters * WARP_SIZE, *arguments)


def _as_batches(samples: AnySamples, indices: HostArray | None, weights: DeviceArray) -> _Batches:
    (n_steps, size), X, places = weights.shape, cast("DeviceArray", samples.X), None
    if indices is not None and isinstance(samples, StreamedSamples):
        X = cast("DeviceArray", rows_at(samples, indices.ravel()))
    elif indices is not None:
        places = samples.device.upload(indices.astype(np.int64, copy=False))
    return _Batches(n_steps, size, X, places, weights)


def _take_all_steps(device: Device, course: _Course, batches: _Batches) -> None:
    xp, dtype = device.xp, batches.X.dtype
    n_blocks = min(max(-(-batches.size // _WARPS), course.n_clusters), _MAX_BLOCKS)
    work = _MinibatchWork(
        counters=xp.zeros(2 * WARP_SIZE, np.int32),
        by_column=course.centers[0].T.copy(),
        labels=xp.empty(batches.size, np.int32),
        distances=xp.empty(batches.size, dtype),
        partials=xp.empty((n_blocks, _WARPS, course.n_features + 1)),
    )
    device.launch(_TAKE_MINIBATCH_STEPS, dtype, n_blocks * BLOCK_THREADS, course, batches, work)
