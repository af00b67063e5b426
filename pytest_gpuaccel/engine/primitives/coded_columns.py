"""Columns of strings, categories or objects, as codes on the device and values on the host.

The GPU tells which rows are equal. Python then needs to see each distinct value only once.
"""

from __future__ import annotations

from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives import arrow, strings
from pytest_gpuaccel.engine.primitives.strings import Strings

_NUMBERS: set[type] = {
    int,
    float,
    *(np.dtype(code).type for code in np.typecodes["AllInteger"] + "efd"),
}
# The types whose objects the GPU compares by value. It compares any other by identity.
PACKED_TYPES: frozenset[type] = frozenset({str, np.str_, bytes, np.bytes_, *_NUMBERS})


class CodedColumn(NamedTuple):
    """Row `i` holds `values[codes[i]]`."""

    codes: DeviceArray
    # In the order of their first rows. Those of two types or signs can be equal, as 1 and 1.0 are.
    # They are an array, or a series if the column was one.
    values: Any

    def counts(self, device: Device) -> HostArray:
        """Return how many rows hold each value."""
        return count_codes(device, self.codes, len(self.values))

    def take(self, device: Device, rows: DeviceArray) -> CodedColumn:
        """Return those rows, with only the values that they hold. `values` must be an array."""
        own = of_numbers(device, self.codes[rows])
        return CodedColumn(own.codes, self.values[own.values])


def count_codes(
    device: Device, codes: DeviceArray, size: int, weights: DeviceArray | None = None
) -> HostArray:
    """As `bincount`, which in CuPy takes seconds to compile. The weights must be whole numbers."""
    counts = device.xp.zeros(size)
    if len(codes):
        add: Any = device.xp.add
        add.at(counts, codes, 1.0 if weights is None else weights.astype(np.float64))
    return device.download(counts).astype(np.int64)


def of_series(device: Device, series: Any) -> CodedColumn | None:
    """Code a series of pandas or polars by its Arrow strings or its own codes, if it has either."""
    is_pandas = hasattr(series, "iloc")
    if not (is_pandas or hasattr(series, "to_physical")) or len(series.shape) != 1:
        return None
    if not len(series) or (found := _series_strings(device, series)) is None:
        return None
    codes, first_rows = strings.factorize(device, found)
    rows = device.download(first_rows)
    return CodedColumn(codes, series.iloc[rows] if is_pandas else series.gather(rows))


def of_array(device: Device, X: HostArray) -> list[CodedColumn]:
    """Code each column of a matrix that has rows, of any dtype but a structured one."""
    if X.dtype.kind == "T":  # whose strings lie where only NumPy can read them
        found = of_array(device, X.astype(object))
        return [each._replace(values=each.values.astype(X.dtype)) for each in found]
    if X.dtype.kind == "O":
        cells = device.upload(_addresses(X))
    else:
        cells = device.upload(np.ascontiguousarray(X).reshape(-1).view(np.uint8))
    columns = []
    for i in range(X.shape[1]):
        codes, rows = strings.factorize(device, _column_of(device, cells, X.shape, i))
        column = CodedColumn(codes, X[device.download(rows), i])
        columns.append(_merge_equal_objects(device, column) if X.dtype.kind == "O" else column)
    return columns


def of_numbers(device: Device, numbers: DeviceArray) -> CodedColumn:
    """Code a column that is on the device already."""
    codes, rows = strings.factorize(device, _as_strings(device, numbers))
    return CodedColumn(codes, device.download(numbers[rows]))


def _series_strings(device: Device, series: Any) -> Strings | None:
    dtype = series.dtype
    if hasattr(series, "iloc"):
        if dtype.name == "category":
            return _as_strings(device, device.upload(series.array.codes))
        is_arrow = str(getattr(dtype, "storage", "")).startswith("pyarrow") and dtype.kind in "OU"
        return arrow.upload(device, series.array.__arrow_array__()) if is_arrow else None
    if str(dtype).startswith(("Categorical", "Enum")):
        codes = series.to_physical().cast(int).fill_null(-1)
        return _as_strings(device, device.upload(codes.to_numpy()))
    return arrow.upload(device, series) if str(dtype) == "String" else None


def _as_strings(device: Device, numbers: DeviceArray) -> Strings:
    return _column_of(device, device.xp.ascontiguousarray(numbers), (len(numbers), 1), 0)


def _column_of(device: Device, cells: DeviceArray, shape: tuple[int, ...], column: int) -> Strings:
    """Take each value in a column of a C-ordered matrix for the string of its bytes."""
    n_rows, n_columns = shape
    width = cells.nbytes // (n_rows * n_columns)
    starts = device.xp.arange(n_rows) * (n_columns * width) + column * width
    return Strings(cells.reshape(-1).view(np.uint8), starts, starts + width)


def _addresses(objects: HostArray) -> HostArray:
    """Return the pointers that an array of objects holds, as numbers and with no copy."""
    interface = objects.__array_interface__ | {"typestr": np.dtype(np.intp).str}
    del interface["descr"]
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=objects))


def _merge_equal_objects(device: Device, column: CodedColumn) -> CodedColumn:
    """Give one code to distinct objects of one type and value."""
    objects = column.values
    types = np.fromiter(map(type, objects), object, len(objects))
    first = np.arange(len(objects))
    for kind in PACKED_TYPES.intersection(types):
        own = np.flatnonzero(_addresses(types) == id(kind))
        if len(own) > 1 and (packed := _pack(device, kind, objects[own].tolist())) is not None:
            first[own] = own[device.download(strings.first_equal(device, packed))]
    is_first = first == np.arange(len(objects))
    if is_first.all():
        return column
    codes = device.upload((is_first.cumsum() - 1)[first])
    return CodedColumn(codes[column.codes], objects[is_first])


def _pack(device: Device, kind: type, objects: list[Any]) -> Strings | None:
    if issubclass(kind, str):
        return strings.pack(device, objects)
    if issubclass(kind, bytes):
        return strings.pack_bytes(device, objects)
    with suppress(OverflowError):  # an integer of over 64 bits
        return _as_strings(device, device.upload(np.array(objects, kind)))
    return None
