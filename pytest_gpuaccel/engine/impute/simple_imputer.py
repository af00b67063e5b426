"""SimpleImputer on numbers.

Its checks, its warnings and what it does with an empty column change with each release. So stock
runs on a row or two that have the same gaps as the data, and the GPU supplies the values.
"""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.engine.impute import _sklearn, verification
from pytest_gpuaccel.engine.job import FLOATS, Features, Job
from pytest_gpuaccel.engine.parameters import ANYTHING, Parameters
from pytest_gpuaccel.engine.preprocessing import written_over
from pytest_gpuaccel.engine.primitives import columns, sorting
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification import column_fits
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method

_KEEP_DTYPE = ("most_frequent", "constant")


def fit(job: Job, X: Any, y: Any = None) -> None:
    features = _validate(job, X, reset=True)
    marker = _marker(job.model)
    X = job.load(
        features,
        np.float32 if features.dtype == np.float32 else np.float64,
        allow_nan=marker is None,
    )
    if marker is not None:
        X = _with_nan_for(job, X, marker)
    found = columns.moments(job.device, X)
    has_gaps, has_values = found.weight < len(X), found.weight > 0
    strategy = job.model.strategy
    if isinstance(X, CsrMatrix) and strategy == "constant":  # where only stored values count
        has_values = np.diff(job.device.download(X.T.indptr)) > len(X) - found.weight
    rows = np.full((2, X.shape[1]), 2 if marker == 1 else 1, features.dtype)
    rows[:, ~has_values] = 0
    if has_gaps.any():
        rows[np.stack([has_gaps & ~has_values, has_gaps])] = np.nan if marker is None else marker
    if features.is_sparse and marker == 0:
        raise RefusedInput
    with job.features_kept():
        job.model.fit(
            sparse.csc_matrix(rows) if features.is_sparse and strategy == "constant" else rows
        )
    if strategy != "constant":
        dtype = np.float64 if features.is_sparse else job.model.statistics_.dtype
        learnt = np.where(has_values, _statistics(job, X, found), job.model.statistics_)
        job.model.statistics_ = learnt.astype(dtype)


def fit_transform(job: Job, X: Any, y: Any = None) -> Any:
    fit(job, X)
    return transform(job, X)


def transform(job: Job, X: Any) -> Any:
    model, xp, marker = job.model, job.device.xp, _marker(job.model)
    features = _validate(job, X, reset=False)
    kept, fills = _rehearse_transform(model, features)
    if features.is_sparse:
        return _fill_sparse(job, features, kept, fills)
    marked = model.indicator_.features_ if model.add_indicator else kept[:0]
    keeps_shape = len(kept) == features.array.shape[1] and not model.add_indicator
    on_device = job.put(fills, None), job.put(kept, np.int64), job.put(marked, np.int64)

    def filled(X: DeviceArray) -> DeviceArray:
        fills, kept, marked = on_device
        gaps = _gaps(X, marker)
        X = xp.where(gaps, fills, X)
        return (
            X
            if keeps_shape
            else xp.concatenate([X[:, kept], gaps[:, marked].astype(X.dtype)], axis=1)
        )

    result = job.map_rows(features, filled, allow_nan=marker is None)
    return written_over(features.array, result) if keeps_shape and not model.copy else result


def inverse_transform(job: Job, X: Any) -> Any:
    model, xp = job.model, job.device.xp
    is_array = isinstance(X, np.ndarray) or is_cupy_array(X)
    if not (model.add_indicator and is_array and X.dtype.kind in "biuf"):
        raise RefusedInput
    marked, width = model.indicator_.features_, len(model.statistics_)
    X = job.device.upload(X if is_cupy_array(X) else X.astype(np.float64, copy=False))
    imputed = X.shape[1] - len(marked)
    gaps = xp.zeros((len(X), width), bool)
    gaps[:, job.put(marked, np.int64)] = X[:, imputed:] != 0
    # scikit-learn takes a column that is all gaps for one that was dropped.
    kept = np.flatnonzero(~job.device.download(gaps.all(axis=0)))[:imputed]
    if len(kept) < imputed:
        raise RefusedInput
    restored = xp.zeros(gaps.shape)
    restored[:, job.put(kept, np.int64)] = X[:, :imputed]
    return job.output(xp.where(gaps, float(np.float64(model.missing_values)), restored))


def _validate(job: Job, X: Any, *, reset: bool) -> Features:
    model = job.model
    dtype = None if model.strategy in _KEEP_DTYPE else FLOATS
    in_place = not (reset or model.copy or is_cupy_array(X))
    return job.validate(
        X, reset=reset, dtype=dtype, in_place=in_place, accept_sparse=("csc", "csr")
    )


def _marker(model: Any) -> Any:
    """The number that stands for a gap, or None where NaN does."""
    marker = model.missing_values
    return np.asarray(marker).item() if isinstance(marker, Real) and marker == marker else None


def _gaps(values: DeviceArray, marker: Any) -> DeviceArray:
    if marker is None or (values.dtype.kind != "f" and not _can_hold(values.dtype, marker)):
        return values != values
    return values == values.dtype.type(marker)


def _can_hold(dtype: np.dtype[Any], marker: Any) -> bool:
    if dtype.kind == "f":
        return True
    if marker is None or dtype.kind == "b":
        return False
    return bool(np.iinfo(dtype).min <= marker <= np.iinfo(dtype).max and marker == int(marker))


def _with_nan_for(job: Job, X: Matrix, marker: Any) -> Matrix:
    if isinstance(X, CsrMatrix):
        return replace(X, values=_with_nan_for(job, X.values, marker))
    job.device.xp.copyto(X, np.nan, where=_gaps(X, marker))
    return X


def _statistics(job: Job, X: Matrix, found: columns.Moments) -> HostArray:
    if job.model.strategy == "mean":
        return found.sum / np.maximum(found.weight, 1)
    if job.model.strategy == "median":
        return sorting.quantiles(job.device, X, np.array([0.5]))[0]
    return sorting.modes(job.device, X)


def _rehearse_transform(model: Any, features: Features) -> tuple[HostArray, HostArray]:
    """The columns that are kept, and what fills each column's gaps."""
    width, marker = features.array.shape[1], _marker(model)
    if features.is_sparse and marker == 0:
        raise RefusedInput
    row = np.zeros((1, width), features.dtype.newbyteorder("="))
    if _can_hold(row.dtype, marker):
        row[:] = np.nan if marker is None else marker
    filled = _sklearn.impute_row(model, row)[0]
    filled = filled[: len(filled) - (len(model.indicator_.features_) if model.add_indicator else 0)]
    kept = np.flatnonzero((model.statistics_ == model.statistics_) | (len(filled) == width))
    row[0, kept] = filled
    return kept, row[0]


def _fill_sparse(job: Job, features: Features, kept: HostArray, fills: HostArray) -> Any:
    model, device, marker = job.model, job.device, _marker(job.model)
    X = job.load_entries(features, allow_nan=marker is None).as_csc()
    gaps = _gaps(X.values, marker)
    values = device.download(device.xp.where(gaps, job.put(fills, None)[X.columns], X.values))
    missing = sparse.csc_matrix(X.holding(device.download(gaps))) if model.add_indicator else None
    if len(kept) < len(fills):
        result = X.holding(values)[:, kept]
    elif model.copy:
        result = X.holding(values)
    else:
        result = X.matrix
        result.data[: len(values)] = values
    return result if missing is None else _sklearn.with_indicator(model, result, missing)


def _check_numbers(call: MethodCall) -> Reason | None:
    model = call.estimator
    if not is_fit_method(call.method) and _sklearn.was_fitted_on_objects(model):
        return reasons.ON_TEXT
    is_kept = call.method == "inverse_transform" or (
        isinstance(model.strategy, str) and model.strategy in _KEEP_DTYPE
    )
    return reasons.ON_TEXT if is_kept and reasons.holds_text(call.data) else None


_PARAMETERS = Parameters(
    *("add_indicator", "copy", "keep_empty_features"),
    fill_value=(ANYTHING,),
    missing_values=(ANYTHING,),
    strategy=("constant", "mean", "median", "most_frequent"),
)
SPECS = (
    EstimatorSpec(
        "SimpleImputer",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "transform": transform,
        },
        (
            FallbackRule(
                "strategy", callable, "a callable", "use 'mean', 'median' or 'most_frequent'"
            ),
        ),
        check_call=_check_numbers,
        verifier=Verifier(
            judged=("statistics_",),
            judge_fit=verification.judge_fit,
            judge_output=column_fits.by_column,
        ),
        parameters=_PARAMETERS,
    ),
)
