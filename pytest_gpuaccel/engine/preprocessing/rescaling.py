"""The steps of transformers whose result has the input's shape, and can overwrite it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pytest_gpuaccel.compat.sklearn_private import plain_copy
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.engine.job import Features, Job, Model, Output, UserInput
from pytest_gpuaccel.engine.primitives import columns, host_rows
from pytest_gpuaccel.engine.primitives.entries import SparseEntries, with_values
from pytest_gpuaccel.engine.primitives.streamed import Rows, is_sparse
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler


# The input on the device, with its values in the order in which the user stores them.
Values: TypeAlias = DeviceArray | SparseEntries
# Transforms them in place.
Step: TypeAlias = Callable[[Job[Model], Values], None]
# Sets the fitted attributes from all the rows, and leaves those as they are.
Learn: TypeAlias = Callable[[Job[Model], Rows], None]
# scikit-learn's `accept_sparse`.
Formats: TypeAlias = Sequence[str] | bool


def transform(
    job: Job[Model], X: UserInput, step: Step[Model], copy: bool, formats: Formats = False
) -> Output:
    """Validate `X` as the fitted features, and apply the step."""
    in_place = not copy and not is_cupy_array(X)
    features = job.validate(X, reset=False, in_place=in_place, accept_sparse=formats)
    return apply(job, features, step, copy)


def inverse_transform(
    job: Job[Model], X: UserInput, step: Step[Model], copy: bool, formats: Formats = False
) -> Output:
    """As `transform`, for input whose columns have no names to check."""
    in_place = not copy and not is_cupy_array(X)
    features = job.validate_unnamed(X, force_writeable=in_place, accept_sparse=formats)
    return apply(job, features, step, copy)


def fit_transform(
    job: Job[Model],
    X: UserInput,
    learn: Learn[Model],
    step: Step[Model],
    copy: bool,
    formats: Formats = False,
    *,
    may_stream: bool = True,
) -> Output:
    """Fit and then transform, from one upload if the input fits in memory."""
    in_place = not copy and not is_cupy_array(X)
    features = job.validate(X, reset=True, in_place=in_place, accept_sparse=formats)
    if may_stream and job.streams(features):
        learn(job, job.stream(features, allow_nan=True))
        return apply(job, features, step, copy)
    values = job.load_as_stored(features, allow_nan=True)
    learn(job, values.as_csr() if isinstance(values, SparseEntries) else values)
    step(job, values)
    return output_values(job, features, values, copy)


def apply(
    job: Job[Model], features: Features, step: Step[Model], copy: bool, *, allow_nan: bool = True
) -> Output:
    """Upload validated features, apply the step, and return the result."""

    def stepped(X: DeviceArray) -> DeviceArray:
        step(job, X)
        return X

    def stepped_entries(part: Any) -> HostArray:
        entries = job.load_entries(replace(features, array=part), allow_nan=allow_nan)
        step(job, entries)
        return job.device.download(entries.values)

    if features.is_sparse and job.streams(features):
        given = features.array
        parts = host_rows.stored_blocks(given, job.block_bytes(given))
        return _with_values(given, np.concatenate(list(map(stepped_entries, parts))), copy)
    if features.is_sparse:
        entries = job.load_entries(features, allow_nan=allow_nan)
        step(job, entries)
        return output_values(job, features, entries, copy)
    result = job.map_dense_rows(features, stepped, allow_nan=allow_nan)
    return result if copy else written_over(features.array, result)


def output_values(job: Job[Model], features: Features, X: Values, copy: bool) -> Output:
    """Return transformed values in the form of the input, or without `copy` in the input."""
    given = features.array
    if not isinstance(X, SparseEntries):
        return job.output(X) if copy else written_over(given, job.output(X))
    if job.keeps_output and X.matrix.format == "csr":
        indices = X.columns.astype(X.matrix.indptr.dtype, copy=False)
        return job.output_csr(type(X.matrix), X.values, indices, X.indptr, X.matrix.shape[1])
    return _with_values(X.matrix if copy else given, job.device.download(X.values), copy)


def _with_values(given: Any, values: HostArray, copy: bool) -> Any:
    if copy or values.dtype != given.dtype:
        return with_values(given, values)
    given.data[: given.nnz] = values
    return given


def written_over(given: Any, result: Output) -> Output:
    """Copy the result into the user's array, if it is of the same kind.

    Call it last of all, so that a failed attempt leaves that array whole for the CPU's retry.
    """
    if given.dtype != result.dtype or is_cupy_array(given) != is_cupy_array(result):
        return result
    given[...] = result
    return given


def stored_values(X: Values) -> DeviceArray:
    """Return a dense matrix itself, or the values that a sparse one stores."""
    return X.values if isinstance(X, SparseEntries) else X


def multiply_columns(job: Job[Model], X: Values, factors: HostArray) -> None:
    """Multiply each column by its factor, in place."""
    if not isinstance(X, SparseEntries):
        X *= job.put_fitted("factors", factors, None)
    elif len(factors) == X.matrix.shape[1]:
        X.values[...] = X.values * job.put_fitted("factors", factors, None)[X.columns]
    else:
        raise RefusedInput


def divide_columns(job: Job[Model], X: Values, divisors: HostArray) -> None:
    """Divide in place. scikit-learn multiplies sparse values by the inverse, so this does too."""
    if isinstance(X, SparseEntries):
        multiply_columns(job, X, 1 / divisors)
    else:
        X /= job.put_fitted("divisors", divisors, None)


def column_extremes(job: Job[MinMaxScaler | MaxAbsScaler], X: Rows) -> HostArray:
    """Return each column's least and greatest value other than NaN, as two rows."""
    found = columns.moments(job.device, X)
    extremes = np.where(found.weight > 0, [found.low, found.high], np.nan).astype(X.dtype)
    if not found.weight.all() and not is_sparse(X):
        plain_copy(job.model).fit(extremes)  # for scikit-learn's warning of a column of NaN
    return extremes


def clip(job: Job[Model], X: DeviceArray, bounds: Sequence[float]) -> None:
    """Clip in place, and keep NaN, which CuPy's `clip` does not."""
    low, high = job.put_fitted("bounds", bounds, X.dtype)
    job.device.xp.minimum(job.device.xp.maximum(X, low, out=X), high, out=X)
