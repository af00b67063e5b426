"""Cuts the folds of a pandas frame on the device, for the steps that read it by its columns."""

from __future__ import annotations

import threading
from collections.abc import Callable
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
    """The user's frame, or some of its columns, for the length of one search."""

    def __init__(self, frame: Any, row_numbers: RowNumbers, numbers: Folds | None = None) -> None:
        super().__init__()
        self.frame, self.row_numbers = frame, row_numbers
        # The same as one matrix, if it is one.
        self.numbers = numbers or (Folds(frame, row_numbers) if Folds.can_cut(frame) else None)
        # Whether a fold's columns convert to what those rows of the whole columns do.
        self.can_load_whole = all(map(_converts_alike, set(frame.dtypes)))
        self._loaded: Any = None
        self._parts: dict[tuple[object, ...], FrameFolds] = {}
        self._lock = threading.Lock()

    def part(
        self, select: Callable[[Any], Any], is_wanted: Callable[[FrameFolds], bool]
    ) -> FrameFolds | None:
        """Return the columns that `select` takes of a frame, if their first row `is_wanted`."""
        first_row = select(self.frame.iloc[:1])
        if not (is_plain_frame(first_row) and is_wanted(FrameFolds(first_row, self.row_numbers))):
            return None
        # By the names, since a fit can select by position what a transform selects by name.
        key, parts = tuple(first_row.columns), self._parts
        with self._lock:
            part = parts.pop(key, None)
            while len(key) + sum(map(len, parts)) > _MAX_COPIES * self.frame.shape[1]:
                parts.pop(next(iter(parts))).close()  # the least recently used
            parts[key] = part or FrameFolds(select(self.frame), self.row_numbers)
            return parts[key]

    def loaded(self, device: Device, load: Callable[[Any], T]) -> T | None:
        """Return what `load` makes of the whole frame, once. With None, load each fold alone."""
        loaded = self._loaded
        if loaded is None and self.can_load_whole:
            try:
                loaded = load(self.frame)
            except (RefusedInput, TypeError, ValueError):  # perhaps for a row of another fold
                self.can_load_whole = False
            device.wait()  # another thread may have another stream
            self._loaded = loaded
        return loaded

    def spill(self) -> None:
        self._loaded, self.can_load_whole = None, False

    def close(self) -> None:
        """Free the device's copies, which a traceback or a fold could otherwise keep."""
        self.spill()
        self.row_numbers.clear()
        for each in filter(None, [self.numbers, *self._parts.values()]):
            each.close()


class FrameRows(ResidentArray):
    """Some rows of a frame, or with None all of them. Only an encoder computes with it."""

    def __init__(self, whole: FrameFolds, rows: HostArray | None) -> None:
        frame = whole.frame
        rows = None if rows is None else rows.copy()  # a splitter may write the next fold into it
        shape = len(frame if rows is None else rows), frame.shape[1]
        super().__init__(shape, np.dtype(object), lambda: take_rows(frame, rows), frame)
        self.whole, self.rows = whole, rows
        # Whether a ColumnTransformer that got the whole frame has asked for any columns.
        self.was_cut = False

    def for_engine(self, device: Device) -> Any:
        return self

    def every(self, step: int) -> Any:
        """Return each `step`-th row, on the host."""
        frame = self.frame
        return frame.iloc[::step] if self.rows is None else frame.take(self.rows[::step])

    def rows_on(self, device: Device) -> DeviceArray | None:
        """Return `rows` on the device."""
        return None if self.rows is None else self.whole.row_numbers.upload(device, self.rows)


def take_rows(data: Any, rows: HostArray | None) -> Any:
    """Return those rows of a frame or a series, or with None the object itself."""
    return data if rows is None else data.take(rows, axis=0)


def _converts_alike(dtype: Any) -> bool:
    """Nullable numbers and numeric categories become floats only where one is missing."""
    if isinstance(dtype, np.dtype):
        return dtype.kind in "biuO" or dtype in (np.float32, np.float64)
    if dtype.name == "category":
        dtype = dtype.categories.dtype
    return dtype.name in ("object", "str", "string")
