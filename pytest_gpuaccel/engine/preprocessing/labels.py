"""A column of class labels, coded on the device, and a few of them that stand for it on the host.

What scikit-learn makes of labels depends on their container, their dtype and their distinct values.
The sample keeps all three, so scikit-learn's own code can run on it in place of the column.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_array

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.job import UserInput
from pytest_gpuaccel.engine.labels import are_mostly_distinct
from pytest_gpuaccel.engine.preprocessing import _sklearn
from pytest_gpuaccel.engine.primitives import coded_columns
from pytest_gpuaccel.engine.refusals import RefusedInput


class Labels(NamedTuple):
    """Row `i` holds the label that the sample has at `places[codes[i]]`."""

    # Numbered in the order of their first rows.
    codes: DeviceArray
    sample: Any
    places: HostArray


def load(device: Device, y: Any) -> Labels:
    """Code a vector of labels, or a matrix of one column."""
    if isinstance(y, list | tuple):
        return _load_list(device, y)
    shape = getattr(y, "shape", None) or np.shape(y := np.asarray(y))
    if not shape or not shape[0] or shape[1:] not in ((), (1,)):
        raise RefusedInput
    codes, values = _coded(device, y)
    # Any of a label's rows will do, so it does not matter which write is the last.
    rows = device.xp.empty(len(values), np.int64)
    rows[codes] = device.xp.arange(len(codes))
    examples = device.download(rows)
    if are_mostly_distinct(len(codes), len(examples)):
        return Labels(codes, device.download(y) if is_cupy_array(y) else y, examples)
    twice, places = examples.repeat(2), 2 * np.arange(len(examples))
    if is_cupy_array(y):
        return Labels(codes, device.download(y[device.upload(twice)]), places)
    return Labels(codes, _sklearn.take_rows(y, twice), places)


def _load_list(device: Device, y: list[Any] | tuple[Any, ...]) -> Labels:
    array = np.asarray(y)
    if array.dtype.kind in "SU":  # NumPy has made text of any number or NaN among the text
        given = y if array.ndim == 1 else np.array(y, object).flat
        text = bytes if array.dtype.kind == "S" else str
        if not all(issubclass(each, text) for each in set(map(type, given))):
            raise RefusedInput
    loaded = load(device, array)
    sample = loaded.sample
    return loaded._replace(sample=[*sample] if array.ndim == 1 else [*map(list, sample)])


def _coded(device: Device, y: UserInput) -> coded_columns.CodedColumn:
    if is_cupy_array(y):
        return coded_columns.of_numbers(device, y.reshape(-1))
    if coded := coded_columns.of_series(device, y):
        return coded
    flat = check_array(y, ensure_2d=False, dtype=None, ensure_all_finite=False)
    return coded_columns.of_array(device, flat.reshape(-1, 1))[0]
