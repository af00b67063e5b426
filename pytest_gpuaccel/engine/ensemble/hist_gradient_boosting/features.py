"""A booster's `X` on the device: floats, with the numbers of any categories in the first columns.

Infinity and NaN are both allowed, so no value needs checking.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.job import FLOATS, Job

Categories = list[Any] | None
# For each row, which of a column's distinct values it has; and for each of those, a row that does.
Factors = tuple[DeviceArray, HostArray]


def load_training_rows(job: Job, X: Any) -> tuple[DeviceArray, Categories]:
    model = job.model
    is_plain = isinstance(model.categorical_features, str) and type(X) is np.ndarray
    mask = None if is_plain else sklearn_private.categorical_mask(model, X)
    if mask is not None:
        return _encoded(job, X, mask, reset=True)
    _sklearn.forget_categories(model)
    return _floats(job, job.validate(X, reset=True).array), None


def load(job: Job, X: Any) -> DeviceArray:
    if _sklearn.encodes_categories(job.model):
        return _encoded(job, X, job.model.is_categorical_, reset=False)[0]
    return _floats(job, job.validate(X, reset=False).array)


def map_rows(job: Job, X: Any, compute: Callable[[DeviceArray], DeviceArray]) -> Any:
    if job.stays_on_device or is_cupy_array(X) or _sklearn.encodes_categories(job.model):
        return job.output(compute(load(job, X)))
    return job.device.map_rows(job.validate(X, reset=False).array, compute)


def _floats(job: Job, array: HostArray | DeviceArray) -> DeviceArray:
    loaded = job.device.upload(array)
    return loaded if loaded.dtype in FLOATS else loaded.astype(np.float64)


def _encoded(job: Job, X: Any, mask: HostArray, *, reset: bool) -> tuple[DeviceArray, Categories]:
    """scikit-learn's encoder sees one row for each category, and the device looks up the rest."""
    device, xp = job.device, job.device.xp
    categorical, numeric = np.flatnonzero(mask), np.flatnonzero(~mask)
    if _is_array_of_numbers(X, mask):
        loaded = device.upload(X)
        factors = [_factors_on_device(job, loaded[:, column]) for column in categorical.tolist()]
        witnesses = np.concatenate([rows for _, rows in factors])
        sample = device.download(loaded[device.upload(witnesses)])
        numbers = loaded[:, device.upload(numeric)] if len(numeric) else None
    elif _is_frame_of_known_form(job.model, X, mask, reset=reset):
        factors = [_factors_of_series(job, X.iloc[:, column]) for column in categorical]
        sample, numbers = X.iloc[np.concatenate([rows for _, rows in factors])], None
        if len(numeric):
            checked = check_array(X.iloc[:, numeric], dtype=FLOATS, ensure_all_finite=False)
            numbers = device.upload(checked)
    else:  # such as text, which only the host can read
        on_host = device.download(X) if is_cupy_array(X) else X
        encoded, categories = _sklearn.encode_categories(job.model, on_host, reset=reset)
        return _floats(job, encoded), categories

    table, categories = _sklearn.encode_categories(job.model, sample, reset=reset)
    encoded, first = xp.empty(X.shape, np.float64), 0
    for column, (codes, rows) in enumerate(factors):
        encoded[:, column] = device.upload(table[first : first + len(rows), column])[codes]
        first += len(rows)
    if numbers is not None:
        encoded[:, len(factors) :] = numbers
    return encoded, categories


def _is_array_of_numbers(X: Any, mask: HostArray) -> bool:
    if not (type(X) is np.ndarray or is_cupy_array(X)):
        return False
    return X.shape[1:] == mask.shape and len(X) > 0 and X.dtype.kind in "biuf" and X.dtype.isnative


def _is_frame_of_known_form(model: Any, X: Any, mask: HostArray, *, reset: bool) -> bool:
    if not hasattr(type(X), "iloc") or X.shape[1:] != mask.shape or not len(X):
        return False
    if not (reset or list(getattr(model, "feature_names_in_", X.columns)) == list(X.columns)):
        return False  # the encoder goes by the names
    return all(dtype.name == "category" or dtype.kind in "biuf" for dtype in X.dtypes[mask])


def _factors_on_device(job: Job, column: DeviceArray) -> Factors:
    """By their bits, since NaN equals nothing."""
    xp = job.device.xp
    bits = xp.ascontiguousarray(column).view(f"u{column.itemsize}")
    _, rows, codes = xp.unique(bits, return_index=True, return_inverse=True)
    return codes, job.device.download(rows)


def _factors_of_series(job: Job, column: Any) -> Factors:
    codes, distinct = column.factorize(use_na_sentinel=False)
    rows = np.empty(len(distinct), np.intp)
    rows[codes] = np.arange(len(codes))
    return job.device.upload(codes), rows
