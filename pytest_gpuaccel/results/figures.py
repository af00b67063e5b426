"""The rows that a profile gives: for each method, fallback, region, line and kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from pytest_gpuaccel.results.detail import Activity, ActivityTally, LineTally, Statement, add_to
from pytest_gpuaccel.results.names import Names
from pytest_gpuaccel.results.records import NO_USAGE, Ledger, Record, RegionPath, Usage, split_site
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.results.shares import Share, share_of
from pytest_gpuaccel.results.summaries import by_method

# A line is slow if it is one of so many slowest, and takes this share of the very slowest's time.
_SLOW_LINES, _SLOW_SHARE = 5, 0.1


@dataclass(frozen=True)
class Figures:
    """Calls and time on each side. Every call counts here, whatever `allow` and `only` say."""

    gpu_calls: int
    cpu_calls: int
    gpu_seconds: float
    cpu_seconds: float

    @property
    def pct(self) -> float | None:
        return Share(self.gpu_calls, self.cpu_calls).pct

    @property
    def time_pct(self) -> float | None:
        return Share(self.gpu_seconds, self.cpu_seconds).pct


@dataclass(frozen=True)
class MethodFigures(Figures):
    """The figures of one `Estimator.method`."""

    transfers: Usage


@dataclass(frozen=True)
class RegionFigures(Figures):
    """The figures of one region, with those inside it."""

    path: RegionPath
    # None for a region that has not ended since the recording began.
    hits: int | None
    seconds: float | None


@dataclass(frozen=True)
class LineFigures(Figures):
    """The figures of one statement."""

    file: str
    line: int
    function: str
    source: str
    # None for a line that is known only from its calls.
    hits: int | None
    seconds: float
    own_seconds: float
    slow: bool


class FallbackFigures(NamedTuple):
    """The calls of one method from one line that fell back for one reason."""

    estimator: str
    method: str
    site: str
    code: str
    message: str
    hint: str
    count: int  # type: ignore[assignment]
    seconds: float


class KernelFigures(NamedTuple):
    """The figures of one kernel, or of one kind of copy."""

    kind: str
    count: int  # type: ignore[assignment]
    seconds: float
    bytes: int


def usage_of(ledger: Ledger) -> Usage:
    """Return the transfers of all methods together, and the highest peak of memory."""
    return reduce(Usage.plus, ledger.usage.values(), NO_USAGE)


def methods(ledger: Ledger) -> dict[str, MethodFigures]:
    """Return each method's figures, the most CPU time first."""
    usage = ledger.usage
    return {
        row.name: MethodFigures(
            *_sides(row.calls, row.seconds),
            usage.get(row.short_name, NO_USAGE)
            if row.calls.gpu or row.name == row.short_name
            else NO_USAGE,
        )
        for row in by_method(ledger)
    }


def fallbacks(ledger: Ledger) -> list[FallbackFigures]:
    """Return the fallbacks, the most CPU time first."""
    anywhere = Ledger(record._replace(region=(), step="") for record in ledger)
    names = Names(anywhere)
    rows = [
        FallbackFigures(
            r.estimator if r.is_function else names.of_owner(r),
            r.method,
            r.site,
            *r.reason[:3],
            r.count,
            r.seconds,
        )
        for r in anywhere
        if r.reason
    ]
    return sorted(rows, key=lambda row: -row.seconds)


def regions(ledger: Ledger) -> list[RegionFigures]:
    """Return the regions, each followed by those inside it, whose figures it includes."""
    visits = ledger.region_visits()
    inside: dict[RegionPath, list[Record]] = {
        path[: depth + 1]: [] for path in visits for depth in range(len(path))
    }
    for record in ledger:
        for depth in range(len(record.region)):
            inside.setdefault(record.region[: depth + 1], []).append(record)
    rank = {path: position for position, path in enumerate(inside)}
    return [
        RegionFigures(
            *_sides(share_of(inside[path], "calls"), share_of(inside[path], "time")),
            path,
            *visits.get(path, (None, None)),
        )
        for path in sorted(inside, key=lambda p: [rank[p[: i + 1]] for i in range(len(p))])
    ]


def lines(results: RunResults) -> list[LineFigures]:
    """Return the statements in order; with no line profile, only those that made calls."""
    tallies = results.detail.lines
    if tallies is None:
        tallies = {}
        for record in results.total:
            source = results.sources.get(record.site, "")
            statement = Statement(*split_site(record.site), source=source)
            add_to(tallies, statement, LineTally.of(record))
    timed = {statement: _with_a_time(tally) for statement, tally in tallies.items()}
    slowest = Counter({key: tally.own_seconds for key, tally in timed.items()}).most_common(
        _SLOW_LINES
    )
    slow = {key for key, seconds in slowest if seconds > _SLOW_SHARE * slowest[0][1]}
    return [
        LineFigures(*tally[3:], *key, tally.hits or None, *tally[1:3], key in slow)
        for key, tally in sorted(timed.items())
    ]


def kernels(activities: Mapping[Activity, ActivityTally]) -> dict[str, KernelFigures]:
    """Return the kernels and copies by name, the most time first."""
    ranked = sorted(activities.items(), key=lambda item: -item[1].seconds)
    return {activity.name: KernelFigures(activity.kind, *tally) for activity, tally in ranked}


def _with_a_time(tally: LineTally) -> LineTally:
    """Give a line that was never seen to run the time of its calls, the least that it took."""
    calls = tally.gpu_seconds + tally.cpu_seconds
    return tally if tally.hits else tally._replace(seconds=calls, own_seconds=calls)


def _sides(calls: Share, seconds: Share) -> tuple[int, int, float, float]:
    return int(calls.gpu), int(calls.cpu), seconds.gpu, seconds.cpu
