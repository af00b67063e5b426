"""The fits of MiniBatchKMeans. minibatch_steps.py has its steps, and it predicts as KMeans does."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.cluster import (
    _sklearn,
    kmeans,
    minibatch_steps,
    minibatch_updates,
    minibatch_verification,
)
from pytest_gpuaccel.engine.cluster.kmeans_init import initial_centers
from pytest_gpuaccel.engine.cluster.lloyd_step import Centers
from pytest_gpuaccel.engine.cluster.samples import Samples, mean_and_variances
from pytest_gpuaccel.engine.cluster.streamed_samples import AnySamples, StreamedSamples, samples_of
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.parameters import NUMBER_OR_NONE
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.primitives.streamed import Rows, Streamed
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.cluster import MiniBatchKMeans

# How many rows give the origin.
_ORIGIN_ROWS = 9


class _Subset(Samples):
    """Some of the samples, with the same origin."""

    def __init__(self, samples: AnySamples, indices: HostArray) -> None:
        self.device, self.origin = samples.device, samples.origin
        self.X = minibatch_updates.rows_at(samples, indices)
        self.host_weights = samples.host_weights[indices]
        self.weights = self.device.upload(self.host_weights.astype(np.float64))


def fit(
    job: Job[MiniBatchKMeans], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> None:
    """Compute the centres from random batches."""
    _fit(job, X, sample_weight)


def fit_predict(
    job: Job[MiniBatchKMeans], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> Output:
    """Compute the centres, and return the rows' labels."""
    if not (job.model.compute_labels or hasattr(job.model, "labels_")):
        raise RefusedInput
    _fit(job, X, sample_weight)
    return output_labels(job, job.model.labels_)


def fit_transform(
    job: Job[MiniBatchKMeans], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> Output:
    """Compute the centres, and return each row's distances to them."""
    samples, centers = _fit(job, X, sample_weight)
    return kmeans.fitted_distances(job, samples, centers.points)


def partial_fit(
    job: Job[MiniBatchKMeans], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> None:
    """Take one step, with all the rows as its batch."""
    model, device = job.model, job.device
    is_first = not hasattr(model, "cluster_centers_")
    rows = job.load(_validate(job, X, reset=is_first))
    generator = job.generator_from(_sklearn.partial_fit_generator(model))
    variances = mean_and_variances(device, rows)[1] if is_first and model.tol else None
    samples = Samples(job, rows, _origin(job, rows), sample_weight)
    if is_first:
        _sklearn.prepare_minibatch(model, rows.shape, rows.dtype, variances)
        centers = _initial_centers(model, samples, generator)
    else:
        _check_state(model, rows)
        centers = Centers.upload(device, model.cluster_centers_ - samples.origin)

    counts = _sklearn.minibatch_counts(model)
    (step,) = minibatch_updates.take_steps(samples, None, samples.weights[None], centers, counts)
    if (reassigned := minibatch_steps.record_step(model, step, len(rows))).any():
        step = minibatch_steps.reassign(model, device, rows, step, reassigned, generator)
    _set_results(model, samples, step.centers)
    model.n_steps_ = getattr(model, "n_steps_", 0) + 1


def _validate(job: Job[MiniBatchKMeans], X: UserInput, *, reset: bool) -> Features:
    return job.validate(X, reset=reset, accept_sparse=COMPRESSED, accept_large_sparse=False)


def _check_state(model: MiniBatchKMeans, X: Matrix) -> None:
    """scikit-learn's compiled loops take one precision at a time."""
    centers, counts = model.cluster_centers_, _sklearn.minibatch_counts(model)
    if centers.shape != (len(counts), X.shape[1]) or not centers.dtype == counts.dtype == X.dtype:
        raise RefusedInput


def _origin(job: Job[MiniBatchKMeans], X: Rows) -> HostArray:
    """Return a point among the rows. Whole numbers stay exact relative to it, so ties stay ties."""
    if isinstance(X, CsrMatrix):
        return np.zeros(X.shape[1], X.dtype)
    some: DeviceArray = X[:: -(-len(X) // _ORIGIN_ROWS)]
    return np.median(job.device.download(job.device.xp.ascontiguousarray(some)), axis=0)


def _fit(
    job: Job[MiniBatchKMeans], X: UserInput, sample_weight: UserInput
) -> tuple[AnySamples, Centers]:
    """Set the fitted attributes. Return the samples, and the centres relative to their origin."""
    model, generator = job.model, job.generator()
    rows = job.load_or_stream(_validate(job, X, reset=True))
    # Streamed values are checked only by a whole pass.
    needs_pass = model.tol or isinstance(rows, Streamed)
    variances = mean_and_variances(job.device, rows)[1] if needs_pass else None
    samples = samples_of(job, rows, _origin(job, rows), sample_weight)
    _sklearn.prepare_minibatch(model, rows.shape, rows.dtype, variances)
    _sklearn.reset_minibatch_progress(model)
    start = _best_start(job, samples, generator)
    centers, model.n_steps_ = minibatch_steps.run_minibatches(model, samples, start, generator)
    model.n_iter_ = int(-(-model.n_steps_ * _sklearn.minibatch_sizes(model).batch // len(rows)))
    _set_results(model, samples, centers)
    if not model.compute_labels:
        model.inertia_ = _sklearn.estimated_inertia(model, samples.host_weights)
    return samples, centers


def _best_start(
    job: Job[MiniBatchKMeans], samples: AnySamples, generator: np.random.RandomState
) -> Centers:
    """Return those of the `n_init` starts that have the least inertia on some random rows."""
    model, sizes = job.model, _sklearn.minibatch_sizes(job.model)
    drawn = generator.randint(0, len(samples.X), sizes.init)
    if sizes.n_init == 1 and not model.verbose:
        return _initial_centers(model, samples, generator)
    log = print if model.verbose else lambda _: None
    held_out, starts = _Subset(samples, drawn), []
    init = model.init if isinstance(model.init, str) else np.asarray(model.init, samples.X.dtype)
    for number in range(1, sizes.n_init + 1):
        log(f"Init {number}/{sizes.n_init} with method {init}")
        centers = _initial_centers(model, samples, generator)
        starts.append((held_out.inertia(centers, held_out.nearest_centers(centers)), centers))
        log(f"Inertia for init {number}/{sizes.n_init}: {starts[-1][0]}")
        starts = [min(starts, key=lambda start: start[0])]
    return starts[0][1]


def _initial_centers(
    model: MiniBatchKMeans, samples: AnySamples, generator: np.random.RandomState
) -> Centers:
    if (size := _sklearn.minibatch_sizes(model).init) < len(samples.X):
        samples = _Subset(samples, generator.randint(0, len(samples.X), size))
    return Centers.upload(samples.device, initial_centers(model, samples, generator))


def _set_results(model: MiniBatchKMeans, samples: AnySamples, centers: Centers) -> None:
    _sklearn.set_centers(model, samples.device.download(centers.points) + samples.origin)
    if not model.compute_labels:
        return
    if isinstance(samples, StreamedSamples):
        model.labels_ = samples.nearest_centers(centers)
        model.inertia_ = samples.inertia(centers, model.labels_)
    else:
        labels = samples.nearest_centers(centers)
        model.inertia_ = samples.inertia(centers, labels)
        model.labels_ = samples.device.download(labels)


(_KMEANS,) = kmeans.SPECS
_FITS = fit, fit_predict, fit_transform, partial_fit
SPECS = (
    replace(
        _KMEANS,
        name="MiniBatchKMeans",
        methods={**_KMEANS.methods, **{each.__name__: each for each in _FITS}},
        verifier=replace(
            _KMEANS.verifier,
            judged=minibatch_verification.JUDGED,
            in_input_precision=("cluster_centers_", _sklearn.MINIBATCH_COUNTS),
            written=_sklearn.MINIBATCH_COUNTERS,
            judge_fit=minibatch_verification.judge_fit,
        ),
        parameters=kmeans.SHARED_PARAMETERS.plus(
            *("batch_size", "compute_labels", "reassignment_ratio"),
            init_size=NUMBER_OR_NONE,
            max_no_improvement=NUMBER_OR_NONE,
        ),
    ),
)
