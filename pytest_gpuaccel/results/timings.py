"""What `gpuaccel bench` measured."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple


class Timing(NamedTuple):
    """The time of one call at one size, on each side."""

    call: str
    dtype: str
    rows: int
    columns: int
    # 0 for a side that was not timed.
    gpu_seconds: float = 0.0
    cpu_seconds: float = 0.0
    problem: str = ""

    @property
    def gpu_wins(self) -> bool:
        return 0 < self.gpu_seconds < self.cpu_seconds


def wins_from(timings: Iterable[Timing]) -> int | None:
    """Return the fewest rows from which the GPU won at every size timed."""
    timed = sorted((each for each in timings if each.gpu_seconds), key=lambda each: -each.rows)
    return min((each.rows for each in takewhile(lambda each: each.gpu_wins, timed)), default=None)
