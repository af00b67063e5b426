"""Reads the shape of a call's input, without converting it or using it up."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.results.shapes import Shape, Shapes

_MAX_SIDE = 10**15  # as in the JSON report's schema


def shapes_of(data: object) -> Shapes | None:
    """Return a range of its one shape, or None for a generator, a lazy frame and their like."""
    shape = data.shape if type(data) is np.ndarray else _shape_of(data)
    return None if shape is None else tuple.__new__(Shapes, (shape, shape))


def _shape_of(data: Any) -> Shape | None:
    if type(data) in (list, tuple):
        has_rows = data and type(data[0]) in (list, tuple, np.ndarray)
        return (len(data), *_row_shape(data[0])) if has_rows else (len(data),)
    try:
        shape = tuple(data.shape)
    except Exception:  # it can be any object of the user's
        return None
    is_known = all(isinstance(n, int | np.integer) and 0 <= n <= _MAX_SIDE for n in shape)
    return tuple(map(int, shape)) if is_known else None


def _row_shape(row: Any) -> Shape:
    return row.shape if type(row) is np.ndarray else (len(row),)
