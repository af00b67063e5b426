"""What every selector does with the mask of its features, once it has one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn import config_context

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.engine import reasons, resident_csr
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.partition import in_parts
from pytest_gpuaccel.engine.primitives.entries import SparseEntries
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

# Sets the fitted attributes from the features and `y`. The features may be on the device.
Learn: TypeAlias = Callable[[Job[Any], Features, UserInput], None]

_MIXED_FRAME = Reason(
    "host-only",
    "under set_output, it only picks columns of the frame, which keep their own dtypes",
    f"convert the frame to one of NumPy's dtypes; {reasons.HOST_ONLY_HINT}",
)
_SPARSE_INVERSE = Reason(
    "host-only",
    "it only renumbers the columns of a sparse matrix",
    reasons.HOST_ONLY_HINT,
)
# The public methods that scikit-learn's own call.
DELEGATES = dict.fromkeys(("fit_transform", "inverse_transform", "transform"), ("get_support",))


def methods(learn: Learn, *, allow_nan: bool) -> dict[str, Callable[..., object]]:
    """Return the methods of a selector that learns so."""
    return {
        "fit": partial(_fit, learn),
        "fit_transform": partial(_fit_transform, learn, allow_nan),
        "inverse_transform": _inverse_transform,
        "transform": partial(_transform, allow_nan),
    }


def check_input(call: MethodCall) -> Reason | None:
    """Return the reason for input whose selected columns would not be one matrix of numbers."""
    X: Any = call.data
    if call.method == "fit":
        return None
    if call.method == "inverse_transform" and sparse.issparse(X):
        return _SPARSE_INVERSE
    if reasons.holds_text(X):
        return reasons.ON_TEXT
    return _MIXED_FRAME if call.method == "transform" and _keeps_dtypes(call.estimator, X) else None


def _keeps_dtypes(model: Any, X: Any) -> bool:
    """Tell whether the result is a frame of columns that no one matrix could hold as they are."""
    if not (hasattr(X, "iloc") and X.ndim == 2 and sklearn_private.wants_data_frames(model)):
        return False
    dtypes = set(X.dtypes)
    return len(dtypes) > 1 or not all(isinstance(each, np.dtype) for each in dtypes)


def _fit(learn: Learn, job: Job[Any], X: UserInput, y: UserInput = None) -> None:
    dtype = None if is_cupy_array(X) else "numeric"
    features = job.validate(X, reset=True, dtype=dtype, accept_sparse=COMPRESSED)
    learn(job, replace(features, keeps_dtype=False), y)


def _fit_transform(
    learn: Learn, allow_nan: bool, job: Job[Any], X: UserInput, y: UserInput = None
) -> Output:
    if _keeps_dtypes(job.model, X):
        _fit(learn, job, X, y)
        if not (mask := job.model.get_support()).any():
            _warn_of_no_columns(job, len(mask))
        return sklearn_private.take_columns(X, mask)
    features = job.validate(X, reset=True, dtype=None, accept_sparse="csr")
    if job.streams(features):
        _fit(learn, job, X, y)
        return _transform(allow_nan, job, X)
    loaded = job.load_as_stored(features, allow_nan=allow_nan)
    on_device: Any = loaded
    if isinstance(loaded, SparseEntries):
        arrays = loaded.values, _as_stored(loaded, loaded.columns), loaded.indptr
        kind = type(loaded.matrix)
        on_device = resident_csr.on_device(job.device, kind, *arrays, loaded.matrix.shape[1])
    learn(job, Features(on_device, features.dtype), y)
    mask = _mask(job, features)
    if not mask.any():
        return _no_columns(job, features)
    if isinstance(loaded, SparseEntries):
        return _select_sparse(job, loaded, mask)
    return job.output(_select_dense(job, loaded, mask)).astype(features.dtype, copy=False)


def _transform(allow_nan: bool, job: Job[Any], X: UserInput) -> Output:
    features = job.validate(X, reset=False, dtype=None, accept_sparse="csr")
    # A selector that allows NaN looks at no value here, so infinity passes too.
    with config_context(assume_finite=allow_nan or None):
        return _select(job, features, _mask(job, features))


def _select(job: Job[Any], features: Features, mask: HostArray) -> Output:
    def select_part(job: Job[Any], part: Any) -> Output:
        entries = job.load_entries(replace(features, array=part))
        return _select_sparse(job, entries, mask)

    if not mask.any():
        job.load_as_stored(features)  # which checks the values
        return _no_columns(job, features)
    if features.is_sparse:
        return in_parts(job, features.array, select_part)
    select = partial(_select_dense, job, mask=mask)
    result = job.map_dense_rows(features, select)
    return result.astype(features.dtype, copy=False)  # which may have another byte order


def _inverse_transform(job: Job[Any], X: UserInput) -> Output:
    features, mask = job.validate_unnamed(X, None), job.model.get_support()
    if features.array.shape[1] != mask.sum():
        raise RefusedInput
    kept = job.put_fitted("kept", np.flatnonzero(mask), np.int64)

    def restore(X: DeviceArray) -> DeviceArray:
        restored = job.device.xp.zeros((len(X), len(mask)), X.dtype)
        restored[:, kept] = X
        return restored

    return job.map_dense_rows(features, restore).astype(features.dtype, copy=False)


def _mask(job: Job[Any], features: Features) -> HostArray:
    mask = job.model.get_support()
    if mask.shape != features.array.shape[1:]:
        raise RefusedInput(EDITED_MODEL)
    return mask


def _no_columns(job: Job[Any], features: Features) -> Output:
    """scikit-learn's result is dense, whatever the input is."""
    n_rows, n_columns = features.array.shape
    _warn_of_no_columns(job, n_columns)
    return (job.device.xp if job.stays_on_device else np).empty((n_rows, 0), features.dtype)


def _warn_of_no_columns(job: Job[Any], n_columns: int) -> None:
    sklearn_private.plain_copy(job.model).transform(np.zeros((1, n_columns)))


def _select_dense(job: Job[Any], X: DeviceArray, mask: HostArray) -> DeviceArray:
    return job.device.xp.take(X, job.put_fitted("kept", np.flatnonzero(mask), np.int64), axis=1)


def _select_sparse(job: Job[Any], X: SparseEntries, mask: HostArray) -> Output:
    numbers = job.put_fitted("numbers", np.where(mask, mask.cumsum() - 1, -1), np.int32)
    values, columns, indptr = X.select(numbers[X.columns] >= 0)
    indices = _as_stored(X, numbers[columns])
    return job.output_csr(type(X.matrix), values, indices, indptr, int(mask.sum()))


def _as_stored(X: SparseEntries, indices: DeviceArray) -> DeviceArray:
    return indices.astype(X.matrix.indptr.dtype, copy=False)
