"""Working through rows a block at a time, so that temporaries stay small."""

from __future__ import annotations

from collections.abc import Iterator

BLOCK_BYTES = 128 << 20
_SMALL_BYTES = 2 << 20
# The rows that one block of threads takes in tiles.cuh.
TILE_ROWS = 128


def row_blocks(
    rows: int, row_bytes: int, at_least: int = 1, beside: int | None = None
) -> Iterator[slice]:
    """Split the rows into slices whose temporaries fit in `BLOCK_BYTES`.

    `beside` is the data's size in bytes, where a block should be small beside that too.
    """
    most = BLOCK_BYTES if beside is None else min(BLOCK_BYTES, max(beside // 4, _SMALL_BYTES))
    step = max(most // max(row_bytes, 1), at_least)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
