"""Wall time: how long a test ran, and how much of that lay in calls, with overlaps counted once."""

from __future__ import annotations

import heapq
import operator
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

# Its start, its end, and the share of that time that counts.
Interval = tuple[float, float, float]

_MOST_INTERVALS = 4096


class Wall(NamedTuple):
    """Each figure is a part of the one before it."""

    seconds: float = 0.0
    call_seconds: float = 0.0
    gpu_seconds: float = 0.0

    def plus(self, other: Wall) -> Wall:
        return Wall(*map(operator.add, self, other))


class WallClock:
    """One ledger's wall time. Its memory is bounded, however many calls it hears of."""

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
        if self._clock is None:
            self._clock, self._started = clock, clock()

    def stop(self) -> bool:
        """Whether it was running."""
        if self._clock is None:
            return False
        self.finished, self._clock = self._so_far(), None
        return True

    def add(self, began: float, ended: float, call_seconds: float, gpu_seconds: float) -> None:
        """The seconds fall short of the interval where a call also compiled a kernel."""
        if (length := ended - began) > 0:
            if call_seconds > 0:
                _extend(self.in_calls, [(began, ended, min(call_seconds / length, 1.0))])
            if gpu_seconds > 0:
                _extend(self.on_gpu, [(began, ended, min(gpu_seconds / length, 1.0))])

    def absorb(self, other: WallClock) -> None:
        self.finished = self.finished.plus(other._so_far())
        self.is_known &= other.is_known
        _extend(self.in_calls, other.in_calls)
        _extend(self.on_gpu, other.on_gpu)

    def read(self) -> Wall:
        """Where only calls were timed, as in a teardown, they are all of the time."""
        seconds, in_calls, on_gpu = self._so_far()
        in_calls += _length(_disjoint(self.in_calls))
        on_gpu += _length(_disjoint(self.on_gpu))
        return Wall(max(seconds, in_calls), in_calls, min(on_gpu, in_calls))

    def _so_far(self) -> Wall:
        if (clock := self._clock) is None:
            return self.finished
        return self.finished.plus(Wall(max(clock() - self._started, 0.0)))


def _extend(intervals: list[Interval], more: list[Interval]) -> None:
    intervals += more
    if len(intervals) > _MOST_INTERVALS:
        parts = _disjoint(intervals)
        # Joining neighbours keeps their total, and can only understate a later overlap's union.
        size = 4 * len(parts) // _MOST_INTERVALS + 1
        groups = (parts[first : first + size] for first in range(0, len(parts), size))
        intervals[:] = [(g[0][0], g[-1][1], _length(g) / (g[-1][1] - g[0][0])) for g in groups]


def _length(intervals: Iterable[Interval]) -> float:
    return sum((ended - began) * share for began, ended, share in intervals)


def _disjoint(intervals: list[Interval]) -> list[Interval]:
    """In order. Where several overlap, the largest share counts."""
    waiting = sorted(intervals)
    if all(earlier[1] <= later[0] for earlier, later in pairwise(waiting)):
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
