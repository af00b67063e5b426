"""Input that scikit-learn would make one array of Python objects of, and which objects we take."""

from __future__ import annotations

import sys
from collections.abc import Sized
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.engine.model_selection import FrameRows
from pytest_gpuaccel.engine.primitives import coded_columns
from pytest_gpuaccel.engine.primitives.coded_columns import CodedColumn
from pytest_gpuaccel.engine.resident_objects import CodedMatrix
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

# The planner reads about so many rows, since reading all would take longer than the call.
_SAMPLED_ROWS = 32
# With those that have so few objects that their identity will do.
_PLAIN_TYPES = coded_columns.PACKED_TYPES | {bool, np.bool_, type(None)}
_STRING_DTYPES = ("str", "large_string", "String", "Categorical", "Enum")


def code_frame(device: Device, X: Any) -> list[CodedColumn] | None:
    """Code a frame of text and plain numbers, as if it had been made an array of objects.

    Return None for any other input, which scikit-learn must convert.
    """
    if not _is_frame(X) or 0 in X.shape:
        return None
    dtypes = list(X.dtypes)
    if not any(map(_is_text, dtypes)) or not all(_is_text(d) or _is_plain(d) for d in dtypes):
        return None
    if check_array(X.head(1), dtype=None, ensure_all_finite=False).dtype.kind != "O":
        return None
    columns = []
    for i in range(len(dtypes)):
        series = _series(X, i)
        column = coded_columns.of_series(device, series)
        if column is None:
            column = coded_columns.of_array(device, series.to_numpy()[:, None])[0]
        values = column.values
        values = values if isinstance(values, np.ndarray) else values.to_numpy()
        columns.append(column._replace(values=values.astype(object, copy=False)))
    return columns


def check_objects(data: Any) -> Reason | None:
    """Return the reason for input with objects other than strings, numbers and missing values.

    It goes by a sample. The engine gets any few others right too, by comparing them on the host.
    """
    if _is_frame(data):
        parts = [_series(data, i) for i, d in enumerate(data.dtypes) if _can_hold_others(d)]
    elif hasattr(data, "dtype"):
        parts = [data] if _can_hold_others(data.dtype) and np.ndim(data) else []
    else:
        parts = [data] if isinstance(data, list | tuple) else []
    for part in parts:
        rows = getattr(part, "iloc", part)[:: _sampling_step(part)]
        if not are_plain(np.asarray(rows, object)):
            return reasons.ON_OBJECTS
    return None


def with_sample(call: MethodCall) -> MethodCall:
    """Return the call with host rows that a planner can read, if its `X` is only a placeholder."""
    X = call.data
    if isinstance(X, FrameRows):
        return call._replace(args=(X.every(_sampling_step(X)),))
    return call._replace(args=(X.first_row,)) if isinstance(X, CodedMatrix) else call


def are_plain(objects: HostArray) -> bool:
    """Tell whether all are strings, numbers and missing values."""
    missing = type(getattr(sys.modules.get("pandas"), "NA", None))
    return not set(map(type, objects.flat)) - _PLAIN_TYPES - {missing}


def _sampling_step(rows: Sized) -> int:
    """Return the distance between the rows that `check_objects` reads."""
    return max(len(rows) // _SAMPLED_ROWS, 1)


def _is_frame(X: object) -> bool:
    return hasattr(X, "columns") and (hasattr(X, "iloc") or hasattr(X, "to_series"))


def _series(frame: Any, column: int) -> Any:
    return frame.iloc[:, column] if hasattr(frame, "iloc") else frame.to_series(column)


def _is_text(dtype: Any) -> bool:
    """Tell whether it is one of strings, of objects, or of categories that are either."""
    if str(dtype) == "category":
        dtype = dtype.categories.dtype
    return str(dtype) == "object" or _is_string(dtype)


def _is_string(dtype: object) -> bool:
    return str(dtype).startswith(_STRING_DTYPES) and not str(dtype).startswith("struct")


def _is_plain(dtype: Any) -> bool:
    if isinstance(dtype, np.dtype):
        return dtype.kind in "biuf" and dtype.itemsize <= 8
    return str(dtype).startswith(("Int", "UInt", "Float")) and hasattr(dtype, "is_numeric")


def _can_hold_others(dtype: Any) -> bool:
    is_known = _is_plain(dtype) or _is_string(dtype) or str(dtype) == "category"
    return not (is_known or getattr(dtype, "kind", "O") in "biufSTU")
