"""The order in which a brute-force search visits the points."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from pytest_gpuaccel.device.kernels import WARP_SIZE
from pytest_gpuaccel.engine.primitives import blocks
from pytest_gpuaccel.engine.primitives.blocks import TILE_ROWS


class ScanRange(NamedTuple):
    """The struct in scan_range.cuh."""

    stride: int
    start: int
    size: int


def scan_stride(n_points: int) -> int:
    """Return a stride that misses no point, near the golden section, which spreads most evenly."""
    stride = max(round(n_points * (math.sqrt(5) - 1) / 2), 1)
    while math.gcd(stride, n_points) > 1:
        stride += 1
    return stride


def growing_ranges(
    n_points: int, n_queries: int, n_neighbors: int, growth: int
) -> Iterator[ScanRange]:
    """Yield ranges of `growth` times all before, which hold that many candidates a neighbour."""
    stride, first_size = scan_stride(n_points), -(-2 * n_neighbors // WARP_SIZE) * WARP_SIZE
    max_size = max(8 * blocks.BLOCK_BYTES // n_queries // TILE_ROWS, 1) * TILE_ROWS
    start = 0
    while start < n_points:
        size = min(max(growth * start, first_size), max_size, n_points - start)
        yield ScanRange(stride=stride, start=start, size=size)
        start += size
