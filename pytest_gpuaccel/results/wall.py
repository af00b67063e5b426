"""Wall time: how long a test ran, and how much of that lay in calls, with overlaps counted once."""

from __future__ import annotations

import heapq
import operator
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

# Its start, its end, and the share of that time that counts.
Interval = tuple[float, float, float]

_MAX_INTERVALS = 2048
_START, _END = operator.itemgetter(0), operator.itemgetter(1)


class Wall(NamedTuple):
    """A wall time. Each figure is a part of the one before it."""

    seconds: float = 0.0
    call_seconds: float = 0.0
    gpu_seconds: float = 0.0

    def plus(self, other: Wall) -> Wall:
        """Return the sum of each figure."""
        return Wall(self[0] + other[0], self[1] + other[1], self[2] + other[2])


class WallClock:
    """One ledger's wall time. Its memory is bounded, however many calls it is given."""

    __slots__ = ("_clock", "_started", "finished", "in_calls", "is_known", "on_gpu")

    def __init__(self) -> None:
        # What no interval can overlap any more, such as the time of a stored test.
        self.finished = Wall()
        self.in_calls: list[Interval] = []
        self.on_gpu: list[Interval] = []
        # False where records come from a report that holds no wall time.
        self.is_known = True
        self._clock: Callable[[], float] | None = None
        self._started = 0.0

    def start(self, clock: Callable[[], float]) -> None:
        """Start timing by this clock, unless it is running already."""
        if self._clock is None:
            self._clock, self._started = clock, clock()

    def stop(self) -> bool:
        """Stop timing, and return whether it was running."""
        if self._clock is None:
            return False
        self.finished, self._clock = self._so_far(), None
        return True

    def add(self, began: float, ended: float, call_seconds: float, gpu_seconds: float) -> None:
        """Add a call. The seconds fall short of the interval where it also compiled a kernel."""
        if (length := ended - began) <= 0:
            return
        for intervals, seconds in (self.in_calls, call_seconds), (self.on_gpu, gpu_seconds):
            if seconds > 0:
                intervals.append((began, ended, seconds / length if seconds < length else 1.0))
                if len(intervals) > _MAX_INTERVALS:
                    _compact(intervals)

    def merge_from(self, other: WallClock) -> None:
        """Add the other clock's time and intervals."""
        self.finished = self.finished.plus(other._so_far())
        self.is_known &= other.is_known
        for intervals, more in (self.in_calls, other.in_calls), (self.on_gpu, other.on_gpu):
            intervals += more
            if len(intervals) > _MAX_INTERVALS:
                _compact(intervals)

    def read(self) -> Wall:
        """Return the time so far.

        Where only calls were timed, as in a teardown, they are all of it.
        """
        seconds, in_calls, on_gpu = self._so_far()
        if self.in_calls or self.on_gpu:
            in_calls += _length(_disjoint(self.in_calls))
            on_gpu += _length(_disjoint(self.on_gpu))
        return Wall(max(seconds, in_calls), in_calls, min(on_gpu, in_calls))

    def _so_far(self) -> Wall:
        if (clock := self._clock) is None:
            return self.finished
        return self.finished.plus(Wall(max(clock() - self._started, 0.0)))


def _compact(intervals: list[Interval]) -> None:
    """Join neighbours, which keeps their total, and can only understate a later union."""
    parts = _disjoint(intervals)
    size = 8 * len(parts) // _MAX_INTERVALS + 1
    groups = (parts[first : first + size] for first in range(0, len(parts), size))
    intervals[:] = [(g[0][0], g[-1][1], _length(g) / (g[-1][1] - g[0][0])) for g in groups]


def _length(intervals: Iterable[Interval]) -> float:
    return sum([(ended - began) * share for began, ended, share in intervals], 0.0)


def _disjoint(intervals: list[Interval]) -> list[Interval]:
    """Return them in order, with no overlap. Where several overlap, the largest share counts."""
    waiting = sorted(intervals)
    if all(map(operator.le, map(_END, waiting), map(_START, waiting[1:]))):
        return waiting
    edges = sorted({edge for interval in waiting for edge in interval[:2]})
    waiting.reverse()
    covering: list[tuple[float, float]] = []
    parts = []
    for began, ended in pairwise(edges):
        while waiting and waiting[-1][0] <= began:
            _, end, share = waiting.pop()
            heapq.heappush(covering, (-share, end))
        while covering and covering[0][1] <= began:
            heapq.heappop(covering)
        if covering:
            parts.append((began, ended, -covering[0][0]))
    return parts
