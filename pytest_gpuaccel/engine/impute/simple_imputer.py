"""SimpleImputer, and its work on numbers.

Its checks, its warnings and what it does with an empty column change with each release. So
scikit-learn runs on a row or two that lack values where the data does, and the GPU supplies the
statistics.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.engine.impute import _sklearn, markers, objects, verification
from pytest_gpuaccel.engine.job import FLOATS, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.model_selection import FrameRows
from pytest_gpuaccel.engine.parameters import ANYTHING, Parameters
from pytest_gpuaccel.engine.partition import in_parts
from pytest_gpuaccel.engine.preprocessing import rescaling, text_columns
from pytest_gpuaccel.engine.primitives import columns, sorting
from pytest_gpuaccel.engine.primitives.entries import SparseEntries
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays, without_cache
from pytest_gpuaccel.engine.primitives.streamed import Rows, Streamed
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.resident_objects import CodedMatrix
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification import column_fits
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method

if TYPE_CHECKING:
    from sklearn.impute import SimpleImputer


_KEEP_DTYPE = ("most_frequent", "constant")


def fit(job: Job[SimpleImputer], X: UserInput, y: UserInput = None) -> None:
    if _reads_objects(job.model, X, reset=True):
        objects.learn(job, objects.load(job, X, reset=True))
        return
    features = _validate(job, X, reset=True)
    load = job.stream if _streams_fit(job, features) else job.load
    rows = load(features, _float_dtype(features), allow_nan=markers.of(job.model) is None)
    _learn(job, features, rows)


def fit_transform(
    job: Job[SimpleImputer], X: UserInput, y: UserInput = None
) -> Output | CodedMatrix:
    if _reads_objects(job.model, X, reset=True):
        coded = objects.load(job, X, reset=True)
        objects.learn(job, coded)
        return objects.fill(job, coded)
    features, has_marker = _validate(job, X, reset=True), markers.of(job.model) is not None
    if _streams_fit(job, features):
        fit(job, X)
        return transform(job, X)
    loaded = job.load_as_stored(features, allow_nan=not has_marker)
    matrix = loaded.as_csr() if isinstance(loaded, SparseEntries) else loaded
    # A copy, where learning would overwrite the marker.
    _learn(job, features, matrix.astype(_float_dtype(features), copy=has_marker))
    del matrix
    return _fill(job, _validate(job, X, reset=False), loaded)


def transform(job: Job[SimpleImputer], X: UserInput) -> Output | CodedMatrix:
    if _reads_objects(job.model, X, reset=False):
        return in_parts(job, X, _fill_objects) if job.model.copy else _fill_objects(job, X)
    return _fill(job, _validate(job, X, reset=False), None)


def inverse_transform(job: Job[SimpleImputer], X: UserInput) -> Output:
    model, xp = job.model, job.device.xp
    if not (model.add_indicator and (is_cupy_array(X) or isinstance(X, np.ndarray))):
        raise RefusedInput
    if X.dtype.kind not in "biuf":
        raise RefusedInput
    indicated, n_columns = model.indicator_.features_, len(model.statistics_)
    given = job.device.upload(X if is_cupy_array(X) else X.astype(np.float64, copy=False))
    n_imputed = given.shape[1] - len(indicated)
    is_missing = xp.zeros((len(given), n_columns), bool)
    is_missing[:, job.put(indicated, np.int64)] = given[:, n_imputed:] != 0
    # scikit-learn takes a column that is missing throughout for one that was dropped.
    kept = np.flatnonzero(~job.device.download(is_missing.all(axis=0)))[:n_imputed]
    if len(kept) < n_imputed:
        raise RefusedInput
    restored = xp.zeros(is_missing.shape)
    restored[:, job.put(kept, np.int64)] = given[:, :n_imputed]
    return job.output(xp.where(is_missing, float(np.float64(model.missing_values)), restored))


def _fill_objects(job: Job[SimpleImputer], X: UserInput) -> Output | CodedMatrix:
    return objects.fill(job, objects.load(job, X, reset=False))


def _reads_objects(model: SimpleImputer, X: UserInput, *, reset: bool) -> bool:
    if not reset and _sklearn.was_fitted_on_objects(model):
        return True
    is_kept = isinstance(model.strategy, str) and model.strategy in _KEEP_DTYPE
    return is_kept and reasons.holds_text(X.frame if isinstance(X, FrameRows) else X)


def _validate(job: Job[SimpleImputer], X: UserInput, *, reset: bool) -> Features:
    model = job.model
    dtype = None if model.strategy in _KEEP_DTYPE else FLOATS
    in_place = not reset and job.writes_over(X)
    X = X.to_host() if isinstance(X, FrameRows) else X
    return job.validate(
        X, reset=reset, dtype=dtype, in_place=in_place, accept_sparse=("csc", "csr")
    )


def _streams_fit(job: Job[SimpleImputer], features: Features) -> bool:
    """A median or a mode needs its whole column."""
    strategies = ("mean",) if features.is_sparse else ("mean", "constant")
    return job.model.strategy in strategies and job.streams(features, _float_dtype(features))


def _float_dtype(features: Features) -> DTypeLike:
    return np.float32 if features.dtype == np.float32 else np.float64


def _learn(job: Job[SimpleImputer], features: Features, X: Rows) -> None:
    """It overwrites the marker in `X` with NaN."""
    model, marker = job.model, markers.of(job.model)

    def with_nan(X: Matrix) -> Matrix:
        values = csr_arrays(X)[0]
        job.device.xp.copyto(values, np.nan, where=markers.mask(values, marker))
        return without_cache(X)

    if marker is not None:
        X = X.mapped(with_nan) if isinstance(X, Streamed) else with_nan(X)
    found = columns.moments(job.device, X)
    has_missing, has_values = found.weight < len(X), found.weight > 0
    is_constant = model.strategy == "constant"
    if isinstance(X, CsrMatrix) and is_constant:  # where only stored values count
        has_values = np.diff(job.device.download(X.T.indptr)) > len(X) - found.weight

    rows = np.full((2, X.shape[1]), 2 if marker == 1 else 1, features.dtype)
    rows[:, ~has_values] = 0
    if has_missing.any():
        missing = np.stack([has_missing & ~has_values, has_missing])
        rows[missing] = np.nan if marker is None else marker
    if features.is_sparse and marker == 0:
        raise RefusedInput
    with job.features_kept():
        model.fit(sparse.csc_matrix(rows) if features.is_sparse and is_constant else rows)
    if not is_constant:
        dtype = np.float64 if features.is_sparse else model.statistics_.dtype
        statistics = np.where(has_values, _statistics(job, X, found), model.statistics_)
        model.statistics_ = statistics.astype(dtype)


def _statistics(job: Job[SimpleImputer], X: Rows, found: columns.Moments) -> HostArray:
    if job.model.strategy == "mean":
        return found.sum / np.maximum(found.weight, 1)
    assert not isinstance(X, Streamed)
    if job.model.strategy == "median":
        return sorting.quantiles(job.device, X, np.array([0.5]))[0]
    return sorting.modes(job.device, X)


def _fill(job: Job[SimpleImputer], features: Features, loaded: rescaling.Values | None) -> Output:
    """`loaded` is the upload of the features, if there is one already."""
    model, xp, marker = job.model, job.device.xp, markers.of(job.model)
    kept, fill_values = _kept_columns_and_fill_values(model, features)

    def fill_part(job: Job[SimpleImputer], part: Any) -> Output:
        entries = job.load_entries(replace(features, array=part), allow_nan=marker is None)
        return _fill_sparse(job, entries.as_csc(), kept, fill_values)

    if features.is_sparse and loaded is None:
        in_place = not model.copy and features.array.format == "csc"
        return (
            fill_part(job, features.array) if in_place else in_parts(job, features.array, fill_part)
        )
    if isinstance(loaded, SparseEntries):
        return _fill_sparse(job, loaded.with_matrix(features.array).as_csc(), kept, fill_values)
    indicated = model.indicator_.features_ if model.add_indicator else kept[:0]
    keeps_shape = len(kept) == features.array.shape[1] and not model.add_indicator
    on_device = (
        job.put_fitted("fill values", fill_values, None),
        job.put_fitted("kept", kept, np.int64),
        job.put_fitted("indicated", indicated, np.int64),
    )

    def filled(X: DeviceArray) -> DeviceArray:
        fill_values, kept, indicated = on_device
        is_missing = markers.mask(X, marker)
        X = xp.where(is_missing, fill_values, X)
        if keeps_shape:
            return X
        return xp.concatenate([X[:, kept], is_missing[:, indicated].astype(X.dtype)], axis=1)

    if loaded is None:
        result = job.map_dense_rows(features, filled, allow_nan=marker is None)
    else:
        result = job.output(filled(loaded))
    in_place = keeps_shape and not model.copy
    return rescaling.written_over(features.array, result) if in_place else result


def _kept_columns_and_fill_values(
    model: SimpleImputer, features: Features
) -> tuple[HostArray, HostArray]:
    """Ask scikit-learn, by having it transform a row of missing values."""
    n_columns, marker = features.array.shape[1], markers.of(model)
    if features.is_sparse and marker == 0:
        raise RefusedInput
    row = np.zeros((1, n_columns), features.dtype.newbyteorder("="))
    if markers.can_hold(row.dtype, marker):
        row[:] = np.nan if marker is None else marker
    filled = _sklearn.impute_row(model, row)[0]
    filled = filled[: len(filled) - (len(model.indicator_.features_) if model.add_indicator else 0)]
    kept = np.flatnonzero((model.statistics_ == model.statistics_) | (len(filled) == n_columns))
    row[0, kept] = filled
    return kept, row[0]


def _fill_sparse(
    job: Job[SimpleImputer], X: SparseEntries, kept: HostArray, fill_values: HostArray
) -> Output:
    model, device = job.model, job.device
    is_missing = markers.mask(X.values, markers.of(model))
    filled = device.xp.where(
        is_missing, job.put_fitted("fill values", fill_values, None)[X.columns], X.values
    )
    values, mask = device.download(filled), None
    if model.add_indicator:
        mask = sparse.csc_matrix(X.with_values(device.download(is_missing)))
    if len(kept) < len(fill_values):
        result = X.with_values(values)[:, kept]
    elif model.copy:
        result = X.with_values(values)
    else:
        result = X.matrix
        result.data[: len(values)] = values
    return result if mask is None else _sklearn.with_indicator(model, result, mask)


def _check_input(call: MethodCall) -> Reason | None:
    call = text_columns.with_sample(call)
    if call.method == "inverse_transform":  # which makes floats of all that it is given
        return reasons.ON_TEXT if reasons.holds_text(call.data) else None
    if _reads_objects(call.estimator, call.data, reset=is_fit_method(call.method)):
        return text_columns.check_objects(call.data)
    return None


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
        check_call=_check_input,
        verifier=Verifier(
            judged=("statistics_",),
            judge_fit=verification.judge_fit,
            judge_output=column_fits.by_column,
        ),
        parameters=_PARAMETERS,
        placeholders=(FrameRows,),
    ),
)
