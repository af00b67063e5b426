"""Launching a grid in short pieces, on a GPU that drives a display.

Its driver ends any kernel that runs for a few seconds. The order of a grid's blocks is never
defined, so each piece can launch the whole grid, and have all but its own blocks return at once.
"""

from __future__ import annotations

import re
from collections.abc import Callable

PIECE_SECONDS = 0.1
# The first blocks may be quicker than the rest, so a piece is at most so many times the last.
_MAX_GROWTH = 32


def with_block_range(code: str, name: str) -> str:
    """Give the kernel two last arguments: the first block that works, and the first after those."""
    guard = "if (blockIdx.x < piece_begin || blockIdx.x >= piece_end) return;"
    replacement = rf"\1, int64 piece_begin, int64 piece_end) {{ {guard}"
    changed, count = re.subn(
        rf"(?m)^((?:extern|TILE_KERNEL)[^;{{]*\b{name}\([^;{{]*)\) {{", replacement, code
    )
    assert count == 1, name
    return changed


def launch_in_pieces(
    n_blocks: int, first_size: int, launch: Callable[[int, int], Callable[[], float]]
) -> None:
    """`launch(begin, end)` starts a piece, and returns what waits for it and gives its seconds."""
    begin, size = 0, first_size
    while begin + size < n_blocks:
        seconds = launch(begin, begin + size)()
        begin += size
        size = max(int(size * min(PIECE_SECONDS / max(seconds, 1e-9), _MAX_GROWTH)), first_size)
    launch(begin, n_blocks)
