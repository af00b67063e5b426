"""What a profiler adds to the records of calls: source lines, kernels and a timeline."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from pytest_gpuaccel.results.records import Record, Span
from pytest_gpuaccel.results.shares import share_of

MODULE_LEVEL = "<module>"


class Statement(NamedTuple):
    """A statement of the user's, as reports show it."""

    file: str
    line: int
    function: str = MODULE_LEVEL
    # Every line of it, or of its header where it has a body.
    source: str = ""


class LineTally(NamedTuple):
    """The hits, times and calls of one statement."""

    hits: int = 0
    seconds: float = 0.0
    # Without the time of the user's other lines that it called.
    own_seconds: float = 0.0
    gpu_calls: int = 0
    cpu_calls: int = 0
    gpu_seconds: float = 0.0
    cpu_seconds: float = 0.0

    @classmethod
    def of(cls, record: Record) -> LineTally:
        """Return the tally of one record's calls."""
        calls, seconds = share_of([record], "calls"), share_of([record], "time")
        return cls(0, 0.0, 0.0, int(calls.gpu), int(calls.cpu), *seconds)


class Activity(NamedTuple):
    """A kind of work that the GPU did."""

    kind: Literal["kernel", "copy", "fill"]
    name: str


class ActivityTally(NamedTuple):
    """The totals of one activity."""

    count: int = 0  # type: ignore[assignment]
    seconds: float = 0.0
    bytes: int = 0


Key = TypeVar("Key")
Tally = TypeVar("Tally", LineTally, ActivityTally)


def add_to(tallies: dict[Key, Tally], key: Key, more: Tally) -> None:
    """Add `more` to the tally at `key`, field by field."""
    earlier = tallies.get(key)
    tallies[key] = more if earlier is None else type(more)(*map(operator.add, earlier, more))


@dataclass
class Detail:
    """The profilers' results. None stands for what was not followed."""

    lines: dict[Statement, LineTally] | None = None
    activities: dict[Activity, ActivityTally] | None = None
    spans: list[Span] | None = None
    # What a reader must know of gaps in the above.
    notes: list[str] = field(default_factory=list)

    def merge_from(self, other: Detail) -> None:
        """Add the other's results to these."""
        self.lines = _summed(self.lines, other.lines)
        self.activities = _summed(self.activities, other.activities)
        if other.spans is not None:
            self.spans = self.spans or []
            self.spans += other.spans
        self.notes = sorted({*self.notes, *other.notes})


def _summed(
    tallies: dict[Key, Tally] | None, more: Mapping[Key, Tally] | None
) -> dict[Key, Tally] | None:
    if more is None:
        return tallies
    tallies = tallies or {}
    for key, tally in more.items():
        add_to(tallies, key, tally)
    return tallies
