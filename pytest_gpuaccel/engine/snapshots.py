"""Notices edits to small fitted state, by comparing it with a copy byte for byte."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import singledispatch
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import HostArray


@singledispatch
def contents(value: Any) -> Sequence[HostArray]:
    """Return arrays that hold all that a prediction reads of a fitted attribute's value.

    A family registers the classes of its own.
    """
    if not sparse.issparse(value):
        return [] if value is None else [np.asarray(value)]
    if value.format not in ("csr", "csc"):
        return [np.array(None)]  # which no snapshot takes
    return [
        value.data,
        value.indices,
        value.indptr,
        np.array([*value.shape, value.format == "csr"]),
    ]


@contents.register(list)
@contents.register(tuple)
def _contents_of_list(values: Sequence[Any]) -> Sequence[HostArray]:
    return [np.array(len(values)), *contents_of_all(values)]


def contents_of_all(values: Iterable[object]) -> list[HostArray]:
    """Return the `contents` of each, end to end."""
    return [
        array
        for value in values
        for array in ((value,) if type(value) is np.ndarray else contents(value))
    ]


class Snapshot:
    """A copy of some arrays."""

    def __init__(self, arrays: Sequence[HostArray]) -> None:
        # A bytearray compares itself with any buffer by `memcmp`, so NaN and -0.0 are exact too.
        self._copies = [(_layout_of(array), bytearray(array.tobytes("A"))) for array in arrays]

    @staticmethod
    def can_hold(arrays: Sequence[HostArray]) -> bool:
        """Tell whether their bytes are their values, which those of objects are not."""
        return all(array.dtype.kind in "biufV" and not array.dtype.hasobject for array in arrays)

    def matches(self, arrays: Sequence[HostArray]) -> bool:
        """Tell whether they are as they were."""
        if len(arrays) != len(self._copies):
            return False
        for (layout, copy), array in zip(self._copies, arrays, strict=True):
            if layout != _layout_of(array) or copy.__eq__(array.ravel("A")) is not True:
                return False
        return True


_layout_of = attrgetter("shape", "strides", "dtype")
