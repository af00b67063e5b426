"""Loads a booster's `X` on the device: floats, with any encoded categories in the first columns.

Infinity and NaN are both allowed, so no value needs checking.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np
from sklearn.utils.validation import check_array

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting._sklearn import Booster, Categories
from pytest_gpuaccel.engine.job import FLOATS, Job, Output, UserInput
from pytest_gpuaccel.engine.partition import in_parts
from pytest_gpuaccel.engine.primitives.streamed import map_streamed

# For each row, which of a column's distinct values it has; and for each of those, a row that does.
Factors: TypeAlias = tuple[DeviceArray, HostArray]
# A data frame or a series. pandas is not a dependency, so its types cannot be named.
_Pandas: TypeAlias = Any


def load_training_rows(job: Job[Booster], X: UserInput) -> tuple[DeviceArray, Categories]:
    """Validate and upload a fit's `X`. Return it with the categories that it holds."""
    model = job.model
    is_plain = isinstance(model.categorical_features, str) and type(X) is np.ndarray
    mask = None if is_plain else sklearn_private.categorical_mask(model, X)
    if mask is not None:
        return _encoded(job, X, mask, reset=True)
    _sklearn.forget_categories(model)
    return _floats(job, job.validate(X, reset=True).array), None


def load(job: Job[Booster], X: UserInput) -> DeviceArray:
    """Validate and upload `X` for a fitted booster."""
    if _sklearn.encodes_categories(job.model):
        return _encoded(job, X, job.model.is_categorical_, reset=False)[0]
    return _floats(job, job.validate(X, reset=False).array)


def map_rows(
    job: Job[Booster], X: UserInput, compute: Callable[[DeviceArray], DeviceArray]
) -> Output:
    """Return the job's output of `compute(load(job, X))`, in blocks where that is possible."""
    if is_cupy_array(X) or _sklearn.encodes_categories(job.model):
        return in_parts(job, X, lambda job, part: job.output(compute(load(job, part))))
    features = job.validate(X, reset=False)
    if job.streams(features):
        return map_streamed(job.stream_unchecked(features.array), compute)
    if job.stays_on_device:
        return compute(_floats(job, features.array))
    return job.device.map_rows(features.array, compute)


def _floats(job: Job[Booster], array: HostArray | DeviceArray) -> DeviceArray:
    loaded = job.device.upload(array)
    return loaded if loaded.dtype in FLOATS else loaded.astype(np.float64)


class _Factorized(NamedTuple):
    """`X` reduced to what scikit-learn's encoder must see, and what the device can look up."""

    factors: list[Factors]
    # Rows of `X` that hold each distinct value of each categorical column, column after column.
    sample: UserInput
    numerical: DeviceArray | None
    shape: tuple[int, ...]


def _encoded(
    job: Job[Booster], X: UserInput, mask: HostArray, *, reset: bool
) -> tuple[DeviceArray, Categories]:
    """Let scikit-learn encode one row for each category, and look up the rest on the device."""
    device = job.device
    if _is_array_of_numbers(X, mask):
        parts = _factorize_array(job, X, mask)
    elif _is_frame_of_known_form(job.model, X, mask, reset=reset):
        parts = _factorize_frame(job, X, mask)
    else:  # such as text, which only the host can read
        on_host = device.download(X) if is_cupy_array(X) else X
        table, categories = _sklearn.encode_categories(job.model, on_host, reset=reset)
        return _floats(job, table), categories

    table, categories = _sklearn.encode_categories(job.model, parts.sample, reset=reset)
    encoded, first = device.xp.empty(parts.shape, np.float64), 0
    for column, (codes, rows) in enumerate(parts.factors):
        encoded[:, column] = device.upload(table[first : first + len(rows), column])[codes]
        first += len(rows)
    if parts.numerical is not None:
        encoded[:, len(parts.factors) :] = parts.numerical
    return encoded, categories


def _factorize_array(job: Job[Booster], X: HostArray | DeviceArray, mask: HostArray) -> _Factorized:
    device, loaded = job.device, job.device.upload(X)
    factors = [_factors_on_device(job, loaded[:, i]) for i in np.flatnonzero(mask).tolist()]
    sample_rows = np.concatenate([rows for _, rows in factors])
    sample = device.download(loaded[device.upload(sample_rows)])
    numerical = None if mask.all() else loaded[:, device.upload(np.flatnonzero(~mask))]
    return _Factorized(factors, sample, numerical, X.shape)


def _factorize_frame(job: Job[Booster], X: _Pandas, mask: HostArray) -> _Factorized:
    factors = [_factors_of_series(job, X.iloc[:, column]) for column in np.flatnonzero(mask)]
    sample, numerical = X.iloc[np.concatenate([rows for _, rows in factors])], None
    if not mask.all():
        columns = X.iloc[:, np.flatnonzero(~mask)]
        numerical = job.device.upload(check_array(columns, dtype=FLOATS, ensure_all_finite=False))
    return _Factorized(factors, sample, numerical, X.shape)


def _is_array_of_numbers(X: UserInput, mask: HostArray) -> TypeGuard[HostArray | DeviceArray]:
    if not (type(X) is np.ndarray or is_cupy_array(X)):
        return False
    return X.shape[1:] == mask.shape and len(X) > 0 and X.dtype.kind in "biuf" and X.dtype.isnative


def _is_frame_of_known_form(model: Booster, X: _Pandas, mask: HostArray, *, reset: bool) -> bool:
    if not hasattr(type(X), "iloc") or X.shape[1:] != mask.shape or not len(X):
        return False
    if not (reset or list(getattr(model, "feature_names_in_", X.columns)) == list(X.columns)):
        return False  # the encoder goes by the names
    return all(dtype.name == "category" or dtype.kind in "biuf" for dtype in X.dtypes[mask])


def _factors_on_device(job: Job[Booster], column: DeviceArray) -> Factors:
    """Find the distinct values by their bits, since NaN equals nothing."""
    xp = job.device.xp
    bits = xp.ascontiguousarray(column).view(f"u{column.itemsize}")
    _, rows, codes = xp.unique(bits, return_index=True, return_inverse=True)
    return codes, job.device.download(rows)


def _factors_of_series(job: Job[Booster], column: _Pandas) -> Factors:
    codes, distinct = column.factorize(use_na_sentinel=False)
    rows = np.empty(len(distinct), np.intp)
    rows[codes] = np.arange(len(codes))
    return job.device.upload(codes), rows
