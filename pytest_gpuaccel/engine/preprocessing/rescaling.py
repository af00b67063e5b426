"""Transformers whose result has the input's shape, and with `copy=False` takes its place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.engine.job import Features, Job
from pytest_gpuaccel.engine.preprocessing import verification
from pytest_gpuaccel.engine.primitives.entries import SparseEntries
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.verification.comparison import Verifier

# A `DeviceArray`, which has no static type, or `Entries`.
Values = Any
# Works in place.
Step = Callable[[Job, Values], None]
Learn = Callable[[Job, Matrix], None]

VERIFIER = Verifier(judge_fit=verification.judge_scaler)


def rescale(
    job: Job, X: Any, step: Step, copy: bool, formats: Any = False, learn: Learn | None = None
) -> Any:
    """`formats` are the sparse ones that it takes."""
    in_place = not copy and not is_cupy_array(X)
    features = job.validate(X, reset=bool(learn), in_place=in_place, accept_sparse=formats)
    return apply(job, features, step, copy, learn)


def restore(job: Job, X: Any, step: Step, copy: bool, formats: Any = False) -> Any:
    in_place = not copy and not is_cupy_array(X)
    features = job.validate_unnamed(X, force_writeable=in_place, accept_sparse=formats)
    return apply(job, features, step, copy)


def apply(
    job: Job,
    features: Features,
    step: Step,
    copy: bool,
    learn: Learn | None = None,
    *,
    allow_nan: bool = True,
) -> Any:
    def stepped(X: Values) -> Values:
        step(job, X)
        return X

    given: Any = features.array
    if learn:  # from all the rows at once
        X = job.load(features, allow_nan=allow_nan)
        learn(job, X)
    if features.is_sparse:
        entries = stepped(job.load_entries(features, allow_nan=allow_nan))
        values = job.device.download(entries.values)
        if copy or values.dtype != given.dtype:
            return entries.holding(values)
        given.data[: given.nnz] = values
        return given
    result = (
        job.output(stepped(X)) if learn else job.map_rows(features, stepped, allow_nan=allow_nan)
    )
    return result if copy else written_over(given, result)


def written_over(given: HostArray | DeviceArray, result: HostArray | DeviceArray) -> Any:
    """Call it last of all, so that a failed attempt leaves the user's array for the CPU's retry."""
    if given.dtype != result.dtype or is_cupy_array(given) != is_cupy_array(result):
        return result
    given[...] = result
    return given


def multiply_columns(job: Job, X: Values, factors: HostArray) -> None:
    if not isinstance(X, SparseEntries):
        X *= job.put(factors, None)
    elif len(factors) == X.matrix.shape[1]:
        X.values[...] = X.values * job.put(factors, None)[X.columns]
    else:
        raise RefusedInput


def divide_columns(job: Job, X: Values, divisors: HostArray) -> None:
    if isinstance(X, SparseEntries):
        multiply_columns(job, X, 1 / divisors)
    else:
        X /= job.put(divisors, None)
