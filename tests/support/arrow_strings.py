"""A column of Arrow strings that needs neither pyarrow nor polars."""

import ctypes
from itertools import accumulate

import numpy as np

from pytest_gpuaccel.engine.primitives import arrow

FORMATS = ("u", "U", "vu")
_NAME = b"arrow_array_stream"
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


def _buffers(values, layout):
    texts = [(each or "").encode() for each in values]
    offsets = [0, *accumulate(map(len, texts))]
    validity = np.packbits([each is not None for each in values], bitorder="little")
    data = np.frombuffer(b"".join(texts), np.uint8)
    if layout != "vu":
        return [validity, np.array(offsets, "i4" if layout == "u" else "i8"), data]
    views = b"".join(
        np.int32(len(text)).tobytes()
        + (text.ljust(12, b"\0") if len(text) <= 12 else text[:4] + np.int32([0, at]).tobytes())
        for text, at in zip(texts, offsets, strict=False)
    )
    return [validity, np.frombuffer(views, np.uint8), data, np.array([len(data)], np.int64)]


class ArrowStrings:
    """Its chunks are slices, each a first row and an end, of one array of strings and None."""

    def __init__(self, values, layout, slices):
        self.buffers, self._layout, self._slices = _buffers(values, layout), layout.encode(), slices
        addresses = [each.ctypes.data for each in self.buffers]
        self._addresses = (ctypes.c_void_p * len(addresses))(*addresses)
        self.n_unreleased = 0

    def __arrow_c_stream__(self):
        slices = iter(self._slices)

        @arrow._RELEASE
        def release(_):
            self.n_unreleased -= 1

        def get_schema(_, out):
            schema = arrow._ArrowSchema.from_address(out)
            schema.format, schema.release = self._layout, release
            self.n_unreleased += 1
            return 0

        def get_next(_, out):
            if rows := next(slices, None):
                chunk = arrow._ArrowArray.from_address(out)
                chunk.offset, chunk.length, chunk.null_count = rows[0], rows[1] - rows[0], -1
                chunk.n_buffers, chunk.buffers = len(self.buffers), self._addresses
                chunk.release = release
                self.n_unreleased += 1
            return 0

        self._stream = arrow._ArrowArrayStream(arrow._READ(get_schema), arrow._READ(get_next))
        return _new_capsule(ctypes.addressof(self._stream), _NAME, None)
