"""StandardScaler and RobustScaler. Both ignore NaN when fitting, and keep it when transforming."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import COMPRESSED, Job
from pytest_gpuaccel.engine.parameters import ARRAY, Parameters
from pytest_gpuaccel.engine.preprocessing import _sklearn
from pytest_gpuaccel.engine.preprocessing.rescaling import (
    VERIFIER,
    Values,
    divide_columns,
    multiply_columns,
    rescale,
    restore,
)
from pytest_gpuaccel.engine.primitives import columns, sorting, subnormals
from pytest_gpuaccel.engine.primitives.entries import SparseEntries
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec


def standard_fit(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> None:
    sklearn_private.check_routing(job.model, "fit", sample_weight)
    _sklearn.reset_scaler(job.model)
    _learn_batch(job, X, sample_weight)


def standard_partial_fit(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> None:
    sklearn_private.check_routing(job.model, "partial_fit", sample_weight)
    _learn_batch(job, X, sample_weight)


def _learn_batch(job: Job, X: Any, sample_weight: Any) -> None:
    first = not hasattr(job.model, "n_samples_seen_")
    features = job.validate(X, reset=first, accept_sparse=_sparse_formats(job.model, COMPRESSED))
    _learn_spread(job, job.load(features, allow_nan=True), sample_weight)


def standard_fit_transform(job: Job, X: Any, y: Any = None, *, sample_weight: Any = None) -> Any:
    sklearn_private.check_routing(job.model, "fit", sample_weight)
    _sklearn.reset_scaler(job.model)
    learn = partial(_learn_spread, sample_weight=sample_weight)
    return rescale(job, X, _standardise, job.model.copy, _sparse_formats(job.model), learn)


def standard_transform(job: Job, X: Any, copy: bool | None = None) -> Any:
    copy = job.model.copy if copy is None else copy
    return rescale(job, X, _standardise, copy, _sparse_formats(job.model))


def standard_inverse_transform(job: Job, X: Any, copy: bool | None = None) -> Any:
    copy = job.model.copy if copy is None else copy
    return restore(job, X, _unstandardise, copy, _sparse_formats(job.model))


def robust_fit(job: Job, X: Any, y: Any = None) -> None:
    features = job.validate(X, reset=True, accept_sparse=COMPRESSED)
    _learn_quantiles(job, job.load(features, allow_nan=True))


def robust_fit_transform(job: Job, X: Any, y: Any = None) -> Any:
    return rescale(job, X, _to_quantiles, job.model.copy, COMPRESSED, _learn_quantiles)


def robust_transform(job: Job, X: Any) -> Any:
    return rescale(job, X, _to_quantiles, job.model.copy, COMPRESSED)


def robust_inverse_transform(job: Job, X: Any) -> Any:
    return restore(job, X, _from_quantiles, job.model.copy, COMPRESSED)


def _sparse_formats(model: Any, formats: Any = "csr") -> Any:
    """Only a scaler that leaves zeros as they are takes any."""
    return False if model.with_mean else formats


def _learn_spread(job: Job, X: Matrix, sample_weight: Any) -> None:
    model = job.model
    weights = job.put(job.weights(sample_weight, X))
    count_type = np.int64 if weights is None else X.dtype
    earlier = np.asarray(getattr(model, "n_samples_seen_", 0))
    if earlier.size == 1:
        earlier = np.full(X.shape[1], earlier).astype(count_type)

    if model.with_mean or model.with_std:
        batch = columns.mean_and_squares(job.device, X, weights)
        if X.dtype == np.float32 and not isinstance(X, CsrMatrix):
            squares = batch.squares + batch.weight * batch.mean**2
            subnormals.check_columns(job.device, X, squares <= batch.weight * subnormals.TINY**2)
        seen = earlier + batch.weight
        _merge_spread(model, earlier, batch)
        if isinstance(X, CsrMatrix):
            seen = seen.astype(X.dtype)
        elif weights is None and not _sklearn.SCALER_COUNTS_IN_FLOATS:
            seen = seen.astype(np.result_type(earlier, np.int64))
    else:
        model.mean_ = model.var_ = None
        counted = columns.moments(job.device, X, weights if isinstance(X, CsrMatrix) else None)
        seen = earlier + counted.weight.astype(earlier.dtype)

    model.n_samples_seen_ = seen[0] if (seen == seen[0]).all() else seen
    model.scale_ = None
    if model.with_std:
        model.scale_ = sklearn_private.scale_from_variance(model.var_, model.mean_, seen)


def _merge_spread(model: Any, earlier: HostArray, batch: columns.MeanAndSquares) -> None:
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
    return job.put(values, X.dtype if _sklearn.SCALER_ROUNDS_TO_INPUT_DTYPE else np.float64)


def _check_scales(job: Job, X: Values) -> None:
    scales, dtype = job.model.scale_, (X.values if isinstance(X, SparseEntries) else X).dtype
    if dtype == np.float32 and scales is not None and np.any(np.abs(scales) < subnormals.TINY):
        raise RefusedInput(subnormals.SUBNORMAL_COLUMN)


def _standardise(job: Job, X: Values) -> None:
    _check_scales(job, X)
    if isinstance(X, SparseEntries):
        if job.model.scale_ is not None:
            divide_columns(job, X, job.model.scale_)
        return
    if job.model.with_mean:
        X -= _standard_attribute(job, job.model.mean_, X)
    if job.model.with_std:
        X /= _standard_attribute(job, job.model.scale_, X)


def _unstandardise(job: Job, X: Values) -> None:
    _check_scales(job, X)
    if isinstance(X, SparseEntries):
        if job.model.scale_ is not None:
            multiply_columns(job, X, job.model.scale_)
        return
    if job.model.with_std:
        X *= _standard_attribute(job, job.model.scale_, X)
    if job.model.with_mean:
        X += _standard_attribute(job, job.model.mean_, X)


def _learn_quantiles(job: Job, X: Matrix) -> None:
    model = job.model
    bottom, top = model.quantile_range
    if not 0 <= bottom <= top <= 100 or (model.with_centering and isinstance(X, CsrMatrix)):
        raise RefusedInput
    median, low, high = sorting.quantiles(job.device, X, np.array([50, bottom, top], float) / 100)
    if (empty := np.isnan(median)).any():  # for scikit-learn's own warnings
        sklearn_private.plain_copy(model).fit(np.where(empty, np.nan, 0)[None])
    model.center_ = median.astype(X.dtype) if model.with_centering else None
    model.scale_ = None
    if model.with_scaling:
        dtype = np.nanpercentile(np.zeros(2, X.dtype), model.quantile_range).dtype
        model.scale_ = _sklearn.without_zeros(high.astype(dtype) - low.astype(dtype))
        if model.unit_variance:
            model.scale_ = model.scale_ / (ndtri(top / 100) - ndtri(bottom / 100))


def _to_quantiles(job: Job, X: Values) -> None:
    if job.model.with_centering and not isinstance(X, SparseEntries):
        X -= job.put(job.model.center_, None)
    if job.model.with_scaling:
        divide_columns(job, X, job.model.scale_)


def _from_quantiles(job: Job, X: Values) -> None:
    if job.model.with_scaling:
        multiply_columns(job, X, job.model.scale_)
    if job.model.with_centering and not isinstance(X, SparseEntries):
        X += job.put(job.model.center_, None)


SPECS = (
    EstimatorSpec(
        "RobustScaler",
        {
            "fit": robust_fit,
            "fit_transform": robust_fit_transform,
            "inverse_transform": robust_inverse_transform,
            "transform": robust_transform,
        },
        verifier=VERIFIER,
        parameters=Parameters(
            *("copy", "unit_variance", "with_centering", "with_scaling"), quantile_range=(ARRAY,)
        ),
    ),
    EstimatorSpec(
        "StandardScaler",
        {
            "fit": standard_fit,
            "fit_transform": standard_fit_transform,
            "inverse_transform": standard_inverse_transform,
            "partial_fit": standard_partial_fit,
            "transform": standard_transform,
        },
        verifier=VERIFIER,
        parameters=Parameters("copy", "with_mean", "with_std"),
    ),
)
