"""The shapes of calls' input, kept as a range so that memory stays flat as batches vary."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

Shape = tuple[int, ...]


class Shapes(NamedTuple):
    """The inputs with the fewest and with the most elements."""

    smallest: Shape
    largest: Shape


def spanning(a: Shapes | None, b: Shapes | None) -> Shapes | None:
    """Return the range that covers both, whatever their order. None is an unknown shape."""
    if a is None or b is None:
        return a or b
    return Shapes(min(a.smallest, b.smallest, key=_size), max(a.largest, b.largest, key=_size))


def _size(shape: Shape) -> tuple[int, Shape]:
    return prod(shape), shape
