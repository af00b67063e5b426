"""SimpleImputer, on input that scikit-learn makes Python objects of, such as text.

The GPU finds and counts each column's distinct values. scikit-learn says which of those are
missing, and runs on a row or two that stand for the data.
"""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite, get_tags
from sklearn.utils.validation import check_array, validate_data

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.impute import _sklearn
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.model_selection import FrameRows
from pytest_gpuaccel.engine.preprocessing import look_up, text_columns
from pytest_gpuaccel.engine.primitives import coded_columns
from pytest_gpuaccel.engine.primitives.coded_columns import CodedColumn
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.resident_objects import CodedMatrix

if TYPE_CHECKING:
    from sklearn.impute import SimpleImputer


class Objects(NamedTuple):
    """The imputer's input."""

    columns: list[CodedColumn]
    # For each column, which of its distinct values are missing.
    masks: list[HostArray]
    # The array that `copy=False` fills in.
    target: HostArray | None


def load(job: Job[SimpleImputer], X: UserInput, *, reset: bool) -> Objects:
    """Validate and code the input."""
    model, array = job.model, None
    X, columns = _code_fold(job, X) if isinstance(X, FrameRows) else (job.on_host(X), None)
    if columns is None and model.copy:
        columns = text_columns.code_frame(job.device, X)
    if columns is None:
        converts = _sklearn.converts_to_objects(model, X, reset=reset)
        array = check_array(
            X, dtype=object if converts else None, ensure_all_finite=False, force_writeable=True
        )
        if array.dtype.kind != "O":
            raise RefusedInput
        columns = coded_columns.of_array(job.device, array)
    if not get_tags(model).input_tags.allow_nan:
        for column in columns:
            assert_all_finite(column.values)
    masks = [_sklearn.missing_mask(each.values, model.missing_values) for each in columns]
    validate_data(model, X, reset=reset, skip_check_array=True)
    return Objects(columns, masks, None if model.copy else array)


def _code_fold(job: Job[SimpleImputer], X: FrameRows) -> tuple[Any, list[CodedColumn] | None]:
    """Return a frame with its names, and its columns. Without those, the frame is the fold."""
    device = job.device
    whole = X.whole.loaded(device, "objects", partial(text_columns.code_frame, device))
    if whole is None:
        return X.to_host(), None
    rows = X.rows_on(device)
    return X.frame, whole if rows is None else [column.take(device, rows) for column in whole]


def learn(job: Job[SimpleImputer], X: Objects) -> None:
    """Fit on two rows: each column's mode, and then a missing value where it has one."""
    rows = np.empty((2, len(X.columns)), object)
    for i, (column, is_missing) in enumerate(zip(X.columns, X.masks, strict=True)):
        values = column.values[~is_missing]
        if len(values) and job.model.strategy == "most_frequent":
            rows[0, i] = _mode(values, column.counts(job.device)[~is_missing])
        else:
            rows[0, i] = column.values[is_missing.argmin()]
        rows[1, i] = column.values[is_missing.argmax()] if is_missing.any() else rows[0, i]
    with job.features_kept():
        job.model.fit(rows)


def fill(job: Job[SimpleImputer], X: Objects) -> Output | CodedMatrix:
    """Fill in each column's distinct values, and look the rows up among those."""
    model, n_columns = job.model, len(X.columns)
    indicated = list(model.indicator_.features_) if model.add_indicator else []
    filled = _sklearn.impute_row(model, np.full((1, n_columns), model.missing_values, object))[0]
    kept = list(range(n_columns))
    if len(filled) - len(indicated) < n_columns:
        kept = list(np.flatnonzero(~_sklearn.missing_mask(model.statistics_, np.nan)))
    tables = [
        np.where(X.masks[i], filled[place : place + 1], X.columns[i].values)
        for place, i in enumerate(kept)
    ]
    tables += [X.masks[i].astype(object) for i in indicated]
    if not tables:
        return np.empty((len(X.columns[0].codes), 0), object)
    codes = [X.columns[i].codes for i in kept + indicated]
    # The next step's planner sees one row, so no other may hold an object that it would refuse.
    if job.keeps_output and all(map(text_columns.are_plain, tables)):
        return CodedMatrix(job.device, list(map(CodedColumn, codes, tables)))
    result = look_up(job, job.device.xp.stack(codes, axis=1), tables, np.dtype(object))
    if X.target is None or len(kept) < n_columns:
        return result
    X.target[...] = result[:, :n_columns]
    return result if model.add_indicator else X.target


def _mode(values: HostArray, counts: HostArray) -> object:
    if len(set(values)) < len(values):  # such as 1 and 1.0
        totals: Counter[object] = Counter()
        for value, count in zip(values, counts.tolist(), strict=True):
            totals[value] += count
        values, counts = np.fromiter(totals, object), np.fromiter(totals.values(), np.int64)
    return _sklearn.break_tie(values[counts == counts.max()])
