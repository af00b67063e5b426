"""The silhouettes of a clustering, from a block of the distances at a time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import check_targets
from pytest_gpuaccel.engine.metrics import _sklearn, names, verification
from pytest_gpuaccel.engine.metrics.clusters import as_score, number_clusters
from pytest_gpuaccel.engine.metrics.distances import distances, pair_blocks, prepared
from pytest_gpuaccel.engine.metrics.names import Metric
from pytest_gpuaccel.engine.parameters import ANYTHING, NUMBER_OR_NONE, SEED, Parameters
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import (
    CsrMatrix,
    Matrix,
    csr_arrays,
    dense_block,
    take_rows,
)
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import FunctionSpec
from pytest_gpuaccel.results.records import Reason

_ADD_TO_SILHOUETTES = Kernel.for_module(__file__, "add_to_silhouettes")


def silhouette_samples(
    job: Job[BaseEstimator], X: UserInput, labels: UserInput, metric: str, kwds: Mapping[str, Any]
) -> Output:
    return job.output(_silhouettes(job, *_load(job, X, labels, metric), metric, kwds))


def silhouette_score(
    job: Job[BaseEstimator],
    X: UserInput,
    labels: UserInput,
    metric: str,
    sample_size: int | None,
    kwds: Mapping[str, Any],
) -> float | np.floating:
    rows, checked = _load(job, X, labels, metric)
    if sample_size is not None:
        drawn = job.generator().permutation(len(rows))[:sample_size]
        indices = job.put(drawn, np.int64)
        rows, checked = take_rows(rows, indices), checked[drawn]
        if metric == "precomputed":
            rows = take_rows(rows.T, indices).T
    found = _silhouettes(job, rows, checked, metric, kwds)
    return as_score(found.dtype.type(float(found.sum(dtype=np.float64)) / len(found)))


def _load(
    job: Job[BaseEstimator], X: UserInput, labels: UserInput, metric: str
) -> tuple[Matrix, HostArray]:
    formats = names.takes_sparse(metric) and COMPRESSED
    features = job.validate_unnamed(X, "numeric", accept_sparse=formats)
    n_rows, n_columns = features.array.shape
    if metric == "precomputed" and n_rows != n_columns:
        raise RefusedInput
    checked = check_targets(labels, n_rows)
    return job.load(features), checked


def _silhouettes(
    job: Job[BaseEstimator], X: Matrix, labels: HostArray, name: str, options: Mapping[str, Any]
) -> DeviceArray:
    device, xp, metric = job.device, job.device.xp, names.named_metric(name, options)
    numbers, sizes = number_clusters(labels)
    n_jobs = options.get("n_jobs")
    dtype = names.result_dtype(name, X.dtype, n_jobs)
    if name == "precomputed":
        _check_distances(X)
        skips_self = False
    else:
        is_one_chunk = _sklearn.chunk_rows(len(X), len(X), options.get("working_memory")) == len(X)
        # Otherwise scikit-learn leaves a row of zeros at cosine distance 1 from itself.
        skips_self = name != "cosine" or (is_one_chunk and not names.is_parallel(n_jobs))
    X = prepared(device, metric, X, dtype)
    own, other = _mean_distances(device, metric, X, numbers, sizes, skips_self=skips_self)
    larger = xp.maximum(own, other)
    is_defined = (larger > 0) & (larger < np.inf)  # and so not NaN
    found = xp.where(is_defined, other - own, 0.0) / xp.where(is_defined, larger, 1.0)
    return found.astype(dtype, copy=False)


def _mean_distances(
    device: Device,
    metric: Metric,
    X: Matrix,
    numbers: HostArray,
    sizes: HostArray,
    *,
    skips_self: bool,
) -> tuple[DeviceArray, DeviceArray]:
    """Return each row's mean distance to the rest of its cluster, and to the nearest other."""
    xp, n_rows = device.xp, len(X)
    order = xp.argsort(device.upload(numbers.astype(np.int32)), kind="stable")
    places, sizes_at_ends = xp.empty(n_rows, np.int64), xp.zeros(n_rows, np.int64)
    places[order] = xp.arange(n_rows)
    sizes_at_ends[device.upload(sizes.cumsum() - 1)] = device.upload(sizes)
    is_precomputed = metric.name == "precomputed"
    points = X.T if is_precomputed else take_rows(X, order)

    def distances_between(run: slice, samples: slice) -> DeviceArray:
        if not is_precomputed:
            return distances(device, metric, points[run], X[samples])
        return xp.ascontiguousarray(
            points.dense(order[run]) if isinstance(points, CsrMatrix) else points[order[run]]
        )

    blocks = pair_blocks(n_rows, n_rows)
    if is_precomputed:
        blocks = ((run, slice(0, n_rows)) for run in row_blocks(n_rows, 8 * n_rows))
    state = xp.empty((n_rows, 3), np.float64)
    for run, samples in blocks:
        found = distances_between(run, samples)
        device.launch(
            _ADD_TO_SILHOUETTES,
            found.dtype,
            found.shape[1],
            *(found, len(found), found.shape[1], run.start, sizes_at_ends[run], places[samples]),
            *(int(skips_self), state[samples]),
        )
        del found  # before the next is allocated
    device.wait()
    return state[:, 1], state[:, 2]


def _check_distances(X: Matrix) -> None:
    """Refuse distances that are negative, or not zero from a row to itself."""
    values = csr_arrays(X)[0]
    if values.size and float(values.min()) < 0:
        raise RefusedInput
    limit = 100 * float(np.finfo(X.dtype).eps)
    for rows in row_blocks(len(X), 8 * len(X)):
        if float(dense_block(X, rows)[:, rows].diagonal().max()) > limit:
            raise RefusedInput


def _check(arguments: Mapping[str, Any]) -> Reason | None:
    known = *names.DISTANCES, "precomputed"
    return names.check_metric(arguments["metric"], arguments["kwds"], known, names.CHUNK_OPTIONS)


_PARAMETERS = Parameters(labels=(ANYTHING,), metric=(ANYTHING,), kwds=(ANYTHING,))
FUNCTIONS = tuple(
    FunctionSpec(
        function.__name__,
        function,
        parameters,
        check_call=_check,
        refused=f"`metric`: other than {names.DISTANCES_IN_WORDS}, cosine or precomputed",
        judge=verification.judge_silhouettes,
    )
    for function, parameters in (
        (silhouette_samples, _PARAMETERS),
        (silhouette_score, _PARAMETERS.plus(sample_size=NUMBER_OR_NONE, random_state=SEED)),
    )
)
