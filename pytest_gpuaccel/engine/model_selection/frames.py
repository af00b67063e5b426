"""Cuts folds on the device for steps that read a pandas frame by its columns, or documents."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.model_selection.folds import Folds, RowNumbers, is_plain_frame
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.residency import HoldsMemory, ResidentArray

T = TypeVar("T")

# A search can try other columns with each candidate. The parts hold at most so many frames' worth.
_MAX_COPIES = 2


class FrameFolds(HoldsMemory):
    """The user's frame, some of its columns, or their documents, for the length of one search."""

    def __init__(self, frame: Any, row_numbers: RowNumbers, numbers: Folds | None = None) -> None:
        super().__init__()
        self.frame, self.row_numbers = frame, row_numbers
        # The same as one matrix, if it is one.
        self.numbers = numbers or (Folds(frame, row_numbers) if Folds.can_cut(frame) else None)
        # Then `frame` is a list, an array or a series, which stands for a frame of one column.
        self.has_documents = not is_plain_frame(frame)
        # Whether a fold's columns convert to what those rows of the whole columns do.
        self.can_load_whole = self.has_documents or all(map(_converts_alike, set(frame.dtypes)))
        self._loaded: dict[Hashable, Any] = {}
        self._parts: dict[tuple[bool, tuple[object, ...]], FrameFolds] = {}
        self._lock = threading.Lock()

    @staticmethod
    def can_cut(X: Any) -> bool:
        """Tell whether it is a pandas frame, or a sequence that begins with a string."""
        if type(X) is getattr(sys.modules.get("pandas"), "Series", None):
            return bool(len(X)) and isinstance(X.iloc[0], str)
        if type(X) is list or (type(X) is np.ndarray and X.ndim == 1):
            return bool(len(X)) and isinstance(X[0], str)
        return is_plain_frame(X)

    def part(
        self, select: Callable[[Any], Any], is_wanted: Callable[[FrameFolds], bool]
    ) -> FrameFolds | None:
        """Return the columns that `select` takes of a frame, if their first row `is_wanted`."""
        first_row = select(self.frame.iloc[:1])
        if not (self.can_cut(first_row) and is_wanted(FrameFolds(first_row, self.row_numbers))):
            return None
        # By the names, since a fit can select by position what a transform selects by name.
        names = tuple(first_row.columns) if first_row.ndim == 2 else (first_row.name,)
        key = first_row.ndim == 2, names
        parts, room = self._parts, _MAX_COPIES * self.frame.shape[1]
        with self._lock:
            part = parts.pop(key, None)
            while len(names) + sum(len(held) for _, held in parts) > room:
                parts.pop(next(iter(parts))).close()  # the least recently used
            parts[key] = part or FrameFolds(select(self.frame), self.row_numbers)
            return parts[key]

    def loaded(self, device: Device, form: Hashable, load: Callable[[Any], T]) -> T | None:
        """Return what `load` makes of it all, once for each `form`. With None, load each fold."""
        known = self._loaded
        if form not in known and self.can_load_whole:
            try:
                loaded = load(self.frame)
            except (RefusedInput, TypeError, ValueError):  # perhaps for a row of another fold
                loaded = None
            device.wait()  # another thread may have another stream
            known[form] = loaded
        return known.get(form)

    def spill(self) -> None:
        self._loaded, self.can_load_whole = {}, False

    def close(self) -> None:
        """Free the device's copies, which a traceback or a fold could otherwise keep."""
        self.spill()
        self.row_numbers.clear()
        for each in filter(None, [self.numbers, *self._parts.values()]):
            each.close()


class _RowsOfWhole(ResidentArray):
    def __init__(self, whole: FrameFolds, rows: HostArray | None) -> None:
        data = whole.frame
        rows = None if rows is None else rows.copy()  # a splitter may write the next fold into it
        shape = len(data if rows is None else rows), *getattr(data, "shape", ())[1:]
        super().__init__(shape, np.dtype(object), lambda: take_rows(data, rows), data)
        self.whole, self.rows = whole, rows

    def for_engine(self, device: Device) -> Any:
        return self.to_host()

    def rows_on(self, device: Device) -> DeviceArray | None:
        """Return `rows` on the device."""
        return None if self.rows is None else self.whole.row_numbers.upload(device, self.rows)


class FrameRows(_RowsOfWhole):
    """Some rows of a frame, or with None all of them, for an encoder or an imputer."""

    def __init__(self, whole: FrameFolds, rows: HostArray | None) -> None:
        super().__init__(whole, rows)
        # For each branch that a ColumnTransformer has fed from the whole frame: if that branch only
        # passes its columns through, the same on the device.
        self.branches: list[ResidentArray | None] = []

    def every(self, step: int) -> Any:
        """Return each `step`-th row, on the host."""
        frame = self.frame
        return frame.iloc[::step] if self.rows is None else frame.take(self.rows[::step])


class DocumentRows(_RowsOfWhole):
    """Some documents, or with None all of them, for a vectoriser."""

    ndim = 1


def take_rows(data: Any, rows: HostArray | None) -> Any:
    """Return those rows of a frame or a sequence, or with None the object itself."""
    if type(data) is list and rows is not None:
        return [data[row] for row in rows.tolist()]
    return data if rows is None else data.take(rows, axis=0)


def _converts_alike(dtype: Any) -> bool:
    """Nullable numbers and numeric categories become floats only where one is missing."""
    if isinstance(dtype, np.dtype):
        return dtype.kind in "biuO" or dtype in (np.float32, np.float64)
    if dtype.name == "category":
        dtype = dtype.categories.dtype
    return dtype.name in ("object", "str", "string")
