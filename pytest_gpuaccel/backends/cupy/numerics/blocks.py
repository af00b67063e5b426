"""Working through rows a block at a time, so that temporaries stay small."""

from __future__ import annotations

from collections.abc import Iterator

BLOCK_BYTES = 128 << 20


def row_blocks(rows: int, row_bytes: int, at_least: int = 1) -> Iterator[slice]:
    step = max(BLOCK_BYTES // max(row_bytes, 1), at_least)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
