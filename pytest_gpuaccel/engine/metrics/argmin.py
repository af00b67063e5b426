"""`pairwise_distances_argmin` and its form that also gives the distances."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from pytest_gpuaccel.device.arrays import DeviceArray, is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.job import Features, Job, Output, UserInput
from pytest_gpuaccel.engine.metrics import _sklearn, names, verification
from pytest_gpuaccel.engine.metrics.distances import distances, pair_blocks, prepared
from pytest_gpuaccel.engine.metrics.names import Metric
from pytest_gpuaccel.engine.metrics.pairs import load_pairs, validate_pairs
from pytest_gpuaccel.engine.parameters import ANYTHING, Parameters
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import FunctionSpec
from pytest_gpuaccel.results.records import Reason


def argmin(
    job: Job[BaseEstimator],
    X: UserInput,
    Y: UserInput,
    axis: int,
    metric: str,
    metric_kwargs: Mapping[str, Any] | None,
) -> Output:
    return job.output(_search(job, X, Y, axis, metric, metric_kwargs or {})[0])


def argmin_min(
    job: Job[BaseEstimator],
    X: UserInput,
    Y: UserInput,
    axis: int,
    metric: str,
    metric_kwargs: Mapping[str, Any] | None,
) -> tuple[Output, ...]:
    return tuple(map(job.output, _search(job, X, Y, axis, metric, metric_kwargs or {})))


def _search(
    job: Job[BaseEstimator],
    X: UserInput,
    Y: UserInput,
    axis: int,
    name: str,
    options: Mapping[str, Any],
) -> tuple[DeviceArray, DeviceArray]:
    features = validate_pairs(job, *((Y, X) if axis == 0 else (X, Y)), "csr")
    metric, dtype = names.named_metric(name, options), _result_dtype(features, name)
    pairs = load_pairs(job, features).map(partial(prepared, job.device, metric, dtype=dtype))
    # Only then does scikit-learn put a row of zeros at cosine distance 0 from itself.
    is_zeroed = (
        metric.name == "cosine"
        and pairs.X is pairs.Y
        and _sklearn.chunk_rows(len(pairs.X), len(pairs.X), None) == len(pairs.X)
    )
    is_zeroed |= metric.name == "euclidean" and pairs.X is pairs.Y
    indices, least = _nearest(job.device, metric, pairs.X, pairs.Y, is_zeroed=is_zeroed)
    return indices, least.astype(dtype, copy=False)


def _result_dtype(features: list[Features], name: str) -> np.dtype[Any]:
    dtype = features[0].dtype
    arrays = [
        np.zeros((1, 1), dtype)
        if is_cupy_array(each.array)
        else each.array.astype(dtype, copy=False)
        for each in features
    ]
    if _sklearn.has_compiled_argmin(arrays[0], arrays[-1], name):
        return np.dtype(np.float64)
    if any(each.is_sparse for each in features) and not names.takes_sparse(name):
        raise RefusedInput
    return names.result_dtype(name, dtype)


def _nearest(
    device: Device, metric: Metric, X: Matrix, Y: Matrix, *, is_zeroed: bool
) -> tuple[DeviceArray, DeviceArray]:
    """Return the first of the nearest rows of `Y` for each row of `X`, and its distance."""
    xp = device.xp
    indices, least = xp.zeros(len(X), np.int64), xp.full(len(X), np.inf)
    for rows, columns in pair_blocks(len(X), len(Y)):
        found = distances(device, metric, X[rows], Y[columns])
        first, end = max(rows.start, columns.start), min(rows.stop, columns.stop)
        if is_zeroed and first < end:
            own = xp.arange(first, end)
            found[own - rows.start, own - columns.start] = 0
        best = found.argmin(axis=1)
        values = found[xp.arange(len(found)), best]
        indices[rows] = xp.where(values < least[rows], best + columns.start, indices[rows])
        least[rows] = xp.minimum(values, least[rows])
        del found  # before the next is allocated
    device.wait()
    return indices, least


def _check(arguments: Mapping[str, Any]) -> Reason | None:
    name, options = arguments["metric"], arguments["metric_kwargs"] or {}
    # scikit-learn's compiled loops warn of other values, or refuse them.
    known: names.Options = {
        "squared": lambda value: value is True and name == "euclidean",
        "p": lambda p: name == "minkowski" and names.is_number(p) and 0 < p < math.inf,
    }
    return names.check_metric(name, options, names.DISTANCES, known)


FUNCTIONS = tuple(
    FunctionSpec(
        name,
        function,
        Parameters("axis", metric=(ANYTHING,), metric_kwargs=(ANYTHING,)),
        matrices=("X", "Y"),
        check_call=_check,
        refused=f"`metric`: other than {names.DISTANCES_IN_WORDS} or cosine",
        judge=verification.judge_nearest,
    )
    for name, function in (
        ("pairwise_distances_argmin", argmin),
        ("pairwise_distances_argmin_min", argmin_min),
    )
)
