"""StandardScaler and MinMaxScaler. Both ignore NaN when fitting, and keep it when transforming."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.preprocessing import MinMaxScaler

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.comparison import Agreement
from pytest_gpuaccel.backends.cupy.agreement import fits
from pytest_gpuaccel.backends.cupy.job import COMPRESSED, Features, Job, RefusedInput
from pytest_gpuaccel.backends.cupy.numerics import columns
from pytest_gpuaccel.backends.cupy.numerics.sparse import Matrix, SparseRows
from pytest_gpuaccel.backends.cupy.support import Support
from pytest_gpuaccel.device.interface import DeviceArray, HostArray, is_cupy_array

_Step = Callable[[Job, Matrix], None]


def standard_fit(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> None:
    sklearn_private.reset_scaler(job.model)
    standard_partial_fit(job, X, y, sample_weight)


def standard_partial_fit(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> None:
    first = not hasattr(job.model, "n_samples_seen_")
    features = job.validate(X, reset=first, accept_sparse=_sparse_formats(job.model, COMPRESSED))
    _learn_spread(job, job.load(features, allow_nan=True), sample_weight)


def standard_fit_transform(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    sklearn_private.reset_scaler(job.model)
    learn = partial(_learn_spread, sample_weight=sample_weight)
    return _rescale(job, X, _standardise, job.model.copy, learn)


def standard_transform(job: Job, X: Any, copy: bool | None = None) -> Any:
    return _rescale(job, X, _standardise, job.model.copy if copy is None else copy)


def standard_inverse_transform(job: Job, X: Any, copy: bool | None = None) -> Any:
    return _restore(job, X, _unstandardise, job.model.copy if copy is None else copy)


def range_fit(job: Job, X: Any, y: Any = None) -> None:
    sklearn_private.reset_scaler(job.model)
    range_partial_fit(job, X)


def range_partial_fit(job: Job, X: Any, y: Any = None) -> None:
    features = job.validate(X, reset=not hasattr(job.model, "n_samples_seen_"))
    _learn_range(job, job.load(features, allow_nan=True))


def range_fit_transform(job: Job, X: Any, y: Any = None) -> Any:
    sklearn_private.reset_scaler(job.model)
    return _rescale(job, X, _to_range, job.model.copy, _learn_range)


def range_transform(job: Job, X: Any) -> Any:
    return _rescale(job, X, _to_range, job.model.copy)


def range_inverse_transform(job: Job, X: Any) -> Any:
    return _restore(job, X, _from_range, job.model.copy)


def _sparse_formats(model: Any, formats: Any = "csr") -> Any:
    """Only a scaler that leaves zeros as they are takes any."""
    return False if getattr(model, "with_mean", True) else formats


def _rescale(job: Job, X: Any, step: _Step, copy: bool, learn: _Step | None = None) -> Any:
    in_place, formats = not copy and not is_cupy_array(X), _sparse_formats(job.model)
    features = job.validate(X, reset=bool(learn), in_place=in_place, accept_sparse=formats)
    return _apply(job, features, step, copy, learn)


def _restore(job: Job, X: Any, step: _Step, copy: bool) -> Any:
    in_place, formats = not copy and not is_cupy_array(X), _sparse_formats(job.model)
    features = job.validate_unnamed(X, force_writeable=in_place, accept_sparse=formats)
    return _apply(job, features, step, copy)


def _apply_to_sparse(
    job: Job, features: Features, step: _Step, copy: bool, learn: _Step | None
) -> Any:
    """The result has the input's own structure, with any repeated or unsorted entries."""
    given: Any = features.array
    X = job.load(features, allow_nan=True)
    if learn:
        learn(job, X)
    if not given.has_canonical_format:
        stored = (
            job.put(given.data[: given.nnz], None),
            job.put(given.indices[: given.nnz], np.int32),
        )
        X = replace(X, values=stored[0], columns=stored[1])
    step(job, X)
    values = job.device.download(X.values)
    result = given.copy() if copy else given
    result.data[: given.nnz] = values
    return result


def _apply(
    job: Job, features: Features, step: _Step, copy: bool, learn: _Step | None = None
) -> Any:
    def stepped(X: DeviceArray) -> DeviceArray:
        step(job, X)
        return X

    if features.is_sparse:
        return _apply_to_sparse(job, features, step, copy, learn)
    if learn:  # from all the rows at once
        X = job.load(features, allow_nan=True)
        learn(job, X)
        result = job.output(stepped(X))
    else:
        result = job.map_rows(features, stepped, allow_nan=True)
    given = features.array
    if copy or given.dtype != result.dtype or is_cupy_array(given) != is_cupy_array(result):
        return result
    # Last of all, so that a failed attempt leaves the user's array for the CPU's retry.
    given[...] = result
    return given


def _learn_spread(job: Job, X: Matrix, sample_weight: Any) -> None:
    model = job.model
    weights = job.put(job.weights(sample_weight, X))
    count_type = np.int64 if weights is None else X.dtype
    earlier = np.asarray(getattr(model, "n_samples_seen_", 0))
    if earlier.size == 1:
        earlier = np.full(X.shape[1], earlier).astype(count_type)

    if model.with_mean or model.with_std:
        batch = columns.spread(job.device, X, weights)
        seen = earlier + batch.weight
        _merge_spread(model, earlier, batch)
        if isinstance(X, SparseRows):
            seen = seen.astype(X.dtype)
        elif weights is None and not sklearn_private.SCALER_COUNTS_IN_FLOATS:
            seen = seen.astype(np.result_type(earlier, np.int64))
    else:
        model.mean_ = model.var_ = None
        counted = columns.moments(job.device, X, weights if isinstance(X, SparseRows) else None)
        seen = earlier + counted.weight.astype(earlier.dtype)

    model.n_samples_seen_ = seen[0] if (seen == seen[0]).all() else seen
    model.scale_ = None
    if model.with_std:
        model.scale_ = sklearn_private.scale_from_variance(model.var_, model.mean_, seen)


def _merge_spread(model: Any, earlier: HostArray, batch: columns.Spread) -> None:
    """Chan's update. A column with no value yet gets NaN, and NumPy's warning, as in stock."""
    total = earlier + batch.weight
    mean, squares = batch.mean, batch.squares
    if hasattr(model, "scale_"):
        gap = np.where(earlier > 0, model.mean_ - batch.mean, 0)
        mean = batch.mean + gap * (earlier / total)
        if model.var_ is not None:
            squares = squares + np.where(earlier > 0, model.var_ * earlier, 0)
            squares += gap**2 * (earlier * batch.weight / total)
    keeps_variance = model.var_ is not None if hasattr(model, "scale_") else model.with_std
    model.mean_ = mean * (total / total)
    model.var_ = squares / total if keeps_variance else None


def _standard_attribute(job: Job, values: HostArray, X: DeviceArray) -> DeviceArray:
    return job.put(values, X.dtype if sklearn_private.SCALER_ROUNDS_TO_INPUT_DTYPE else np.float64)


def _scale_columns(job: Job, X: SparseRows, factors: HostArray) -> None:
    if len(factors) != X.shape[1]:
        raise RefusedInput
    X.values[...] = X.values * job.put(factors)[X.columns]


def _standardise(job: Job, X: Matrix) -> None:
    if isinstance(X, SparseRows):
        if job.model.scale_ is not None:
            _scale_columns(job, X, 1 / job.model.scale_)
        return
    if job.model.with_mean:
        X -= _standard_attribute(job, job.model.mean_, X)
    if job.model.with_std:
        X /= _standard_attribute(job, job.model.scale_, X)


def _unstandardise(job: Job, X: Matrix) -> None:
    if isinstance(X, SparseRows):
        if job.model.scale_ is not None:
            _scale_columns(job, X, job.model.scale_)
        return
    if job.model.with_std:
        X *= _standard_attribute(job, job.model.scale_, X)
    if job.model.with_mean:
        X += _standard_attribute(job, job.model.mean_, X)


def _learn_range(job: Job, X: DeviceArray) -> None:
    model = job.model
    bottom, top = model.feature_range[:2]
    if bottom >= top:
        raise RefusedInput
    found = columns.moments(job.device, X)
    low, high = extremes = np.where(found.weight > 0, [found.low, found.high], np.nan).astype(
        X.dtype
    )
    if not found.weight.all():
        MinMaxScaler().fit(extremes)  # for scikit-learn's own warning of a column that is all NaN
    if hasattr(model, "n_samples_seen_"):
        low, high = np.minimum(model.data_min_, low), np.maximum(model.data_max_, high)
    if sklearn_private.RANGE_ROUNDS_TO_INPUT_DTYPE:
        bottom, top = np.asarray([bottom, top], X.dtype)
    model.n_samples_seen_ = getattr(model, "n_samples_seen_", 0) + len(X)
    model.data_min_, model.data_max_, model.data_range_ = low, high, high - low
    model.scale_ = (top - bottom) / sklearn_private.without_zeros(model.data_range_)
    model.min_ = bottom - low * model.scale_


def _to_range(job: Job, X: DeviceArray) -> None:
    model = job.model
    X *= job.put(model.scale_, None)
    X += job.put(model.min_, None)
    if model.clip:
        low, high = (job.put(bound, X.dtype) for bound in model.feature_range[:2])
        # Unlike CuPy's clip, these two keep NaN.
        job.device.xp.minimum(job.device.xp.maximum(X, low, out=X), high, out=X)


def _from_range(job: Job, X: DeviceArray) -> None:
    X -= job.put(job.model.min_, None)
    X /= job.put(job.model.scale_, None)


_AGREEMENT = Agreement(judge_fit=fits.scaler)

SUPPORTED = (
    Support(
        "MinMaxScaler",
        {
            "fit": range_fit,
            "fit_transform": range_fit_transform,
            "inverse_transform": range_inverse_transform,
            "partial_fit": range_partial_fit,
            "transform": range_transform,
        },
        agreement=_AGREEMENT,
    ),
    Support(
        "StandardScaler",
        {
            "fit": standard_fit,
            "fit_transform": standard_fit_transform,
            "inverse_transform": standard_inverse_transform,
            "partial_fit": standard_partial_fit,
            "transform": standard_transform,
        },
        agreement=_AGREEMENT,
    ),
)
