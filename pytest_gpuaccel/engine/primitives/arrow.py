"""Uploading a column of Arrow strings as it lies in memory.

It is read through Arrow's C stream interface, which polars offers without pyarrow.
"""

from __future__ import annotations

import ctypes
from contextlib import ExitStack
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_int64, c_void_p
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.primitives.strings import Strings
from pytest_gpuaccel.engine.refusals import RefusedInput

_LOCATE_ARROW_STRINGS = Kernel.for_module(__file__, "locate_arrow_strings")

_VIEW_BYTES = 16
# By Arrow's name for a type of string, the size of a row's offset or view.
_ENTRY_BYTES = {b"u": 4, b"U": 8, b"vu": _VIEW_BYTES}
# A slice of views keeps all the characters of the whole. Past this many a row, it is not worth it.
_MAX_BYTES_PER_VIEW = 4096

_RELEASE = CFUNCTYPE(None, c_void_p)
_READ = CFUNCTYPE(c_int, c_void_p, c_void_p)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _ArrowSchema(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("format", "name", "metadata")),
        *((name, c_int64) for name in ("flags", "n_children")),
        *((name, c_void_p) for name in ("children", "dictionary")),
        ("release", _RELEASE),
        ("private_data", c_void_p),
    )


class _ArrowArray(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("length", "null_count", "offset")),
        *((name, c_int64) for name in ("n_buffers", "n_children")),
        ("buffers", POINTER(c_void_p)),
        *((name, c_void_p) for name in ("children", "dictionary")),
        ("release", _RELEASE),
        ("private_data", c_void_p),
    )


class _ArrowArrayStream(ctypes.Structure):
    # Its first fields. The capsule releases it.
    _fields_ = (("get_schema", _READ), ("get_next", _READ))


class _Buffers:
    """The buffers of a column's chunks, and where each will lie once they are joined."""

    def __init__(self, entry_bytes: int) -> None:
        self.entry_bytes = entry_bytes
        self.parts: list[HostArray] = []
        # The kernel's arguments of these names.
        self.chunks: list[tuple[int, int, int, int]] = []
        self.buffers: list[int] = []
        self.size = self.n_rows = 0
        self._places: dict[tuple[int, int], int] = {}

    def add_chunk(self, chunk: _ArrowArray) -> None:
        """Note the part of each of its buffers that its rows use."""
        first, n_rows, addresses = chunk.offset, chunk.length, chunk.buffers[: chunk.n_buffers]
        validity, width = -1, self.entry_bytes
        if chunk.null_count and addresses[0]:
            n_bytes = (first % 8 + n_rows + 7) // 8
            validity = 8 * self._place(addresses[0] + first // 8, n_bytes) + first % 8
        entries = addresses[1] + first * width
        place = self._place(entries, (n_rows + (width != _VIEW_BYTES)) * width)
        self.chunks.append((self.n_rows, place, validity, len(self.buffers)))
        self.n_rows += n_rows
        if width == _VIEW_BYTES:
            *characters, sizes = addresses[2:]
            sizes = _memory(sizes, len(characters), np.int64).tolist()
            self.buffers += map(self._place, characters, sizes)
        else:
            start, end = _memory(entries, n_rows + 1, f"i{width}")[[0, -1]].tolist()
            self.buffers.append(self._place((addresses[2] or 0) + start, end - start) - start)

    def _place(self, address: int, size: int) -> int:
        if (address, size) not in self._places:  # chunks can share a buffer
            self._places[address, size] = self.size
            self.parts.append(_memory(address, size, np.uint8))
            self.size += size
        return self._places[address, size]


def upload(device: Device, column: Any) -> Strings | None:
    """Upload a column with at least one row, or return None if it is best read in another way."""
    if not hasattr(column, "__arrow_c_stream__"):
        return None
    capsule = column.__arrow_c_stream__()
    stream = _ArrowArrayStream.from_address(_capsule_pointer(capsule, b"arrow_array_stream"))
    with ExitStack() as releases:

        def read(function: Any, into: Any) -> Any:
            if function(byref(stream), byref(into)):
                raise RefusedInput
            if into.release:
                releases.callback(into.release, byref(into))
            return into

        entry_bytes = _ENTRY_BYTES.get(read(stream.get_schema, _ArrowSchema()).format)
        if entry_bytes is None:
            return None
        found = _Buffers(entry_bytes)
        while (chunk := read(stream.get_next, _ArrowArray())).release:
            if chunk.length:
                found.add_chunk(chunk)
        if entry_bytes == _VIEW_BYTES and found.size > _MAX_BYTES_PER_VIEW * found.n_rows:
            return None
        data = device.upload_joined([part for part in found.parts if part.size])
    chunks, buffers = (
        device.upload(np.array(each, np.int64)) for each in (found.chunks, found.buffers)
    )
    starts, ends = (device.xp.empty(found.n_rows, np.int64) for _ in range(2))
    arguments = data, len(data), chunks, len(chunks), entry_bytes, buffers, len(buffers)
    device.launch(_LOCATE_ARROW_STRINGS, None, found.n_rows, *arguments, found.n_rows, starts, ends)
    return Strings(data, starts, ends)


def _memory(address: int, size: int, dtype: DTypeLike) -> HostArray:
    """Return a view of memory that someone else keeps alive."""
    if not size:
        return np.empty(0, dtype)
    interface = {"data": (address, True), "shape": (size,), "typestr": np.dtype(dtype).str}
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}))
