"""Groups records as people read them: by method, and by the reason for falling back."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from pytest_gpuaccel.results.names import Names
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.records import AFTER_FATAL_ERROR, Ledger, Reason, Record
from pytest_gpuaccel.results.shares import Share, share_of, wall_seconds


@dataclass(frozen=True)
class MethodSummary:
    """One method's calls and time on each side."""

    name: str
    # Without the module that tells it from a namesake.
    short_name: str
    calls: Share
    seconds: Share


@dataclass(frozen=True)
class FallbackSummary:
    """The calls of one estimator that fell back for one reason."""

    estimator: str
    reason: Reason
    methods: tuple[str, ...]
    # Those that fit first, since the cause is usually there, and then the busiest.
    sites: tuple[str, ...]
    count: int
    seconds: float
    # False where `allow` or `only` leaves these calls out of the share.
    counted: bool
    # The pipeline steps among which the calls were made, the most CPU time first.
    steps: tuple[str, ...] = ()


@dataclass(frozen=True)
class WallSummary:
    """All of the wall time, in parts that add up to `seconds`."""

    seconds: float
    gpu_seconds: float
    cpu_seconds: float
    raised_seconds: float
    # Each container's own time, the longest first.
    containers: dict[str, float]
    outside_seconds: float


def by_method(records: Iterable[Record]) -> list[MethodSummary]:
    """Return a row for each method: the most CPU time first, then the most GPU time."""
    groups: dict[str, list[Record]] = defaultdict(list)
    names = Names(records := list(records))
    for record in records:
        if record.target in ("gpu", "cpu"):
            groups[names.of_call(record)].append(record)
    rows = [
        MethodSummary(name, group[0].name, share_of(group, "calls"), share_of(group, "time"))
        for name, group in groups.items()
    ]
    return sorted(rows, key=lambda row: (-row.seconds.cpu, -row.seconds.gpu, row.name))


def by_reason(records: Iterable[Record], selection: Selection) -> list[FallbackSummary]:
    """Return a row for each reason: those that count first, and among them the most CPU time."""
    groups: dict[tuple[str, Reason, bool], list[Record]] = defaultdict(list)
    names = Names(records := list(records))
    for record in records:
        if reason := record.reason:
            name = "Later calls" if reason.detail == AFTER_FATAL_ERROR else names.of_owner(record)
            if names.is_shared(record):
                reason = _with_hint_for(name, record.estimator, reason)
            groups[name, reason, selection.counts(record)].append(record)
    rows = []
    for (estimator, reason, counted), group in groups.items():
        sites: Counter[str] = Counter()
        steps: dict[str, float] = defaultdict(float)
        for record in group:
            sites[record.site] += record.count
            steps[record.step] += record.seconds
        fitting = {record.site for record in group if record.is_fit}
        rows.append(
            FallbackSummary(
                estimator=estimator,
                reason=reason,
                methods=tuple(sorted({record.method for record in group})),
                sites=tuple(
                    sorted(sites, key=lambda site: (site not in fitting, -sites[site], site))
                ),
                count=sites.total(),
                seconds=sum(record.seconds for record in group),
                counted=counted,
                steps=tuple(sorted(filter(None, steps), key=lambda step: -steps[step])),
            )
        )
    return sorted(rows, key=lambda row: (not row.counted, -row.seconds, row.estimator))


def by_wall_time(ledger: Ledger) -> WallSummary | None:
    """Return the wall time's parts, whatever `allow` and `only` say, or None if it is unknown."""
    if not ledger.wall.is_known:
        return None
    wall, names = ledger.wall.read(), Names(ledger)
    sides: dict[str, float] = defaultdict(float)
    containers: dict[str, float] = defaultdict(float)
    for record, seconds in wall_seconds(ledger, wall):
        sides[record.target] += seconds
        if record.target == "container":
            containers[record.method if record.is_function else names.of_owner(record)] += seconds
    return WallSummary(
        wall.seconds,
        sides["gpu"],
        sides["cpu"],
        sides["raised"],
        dict(sorted(containers.items(), key=lambda item: -item[1])),
        max(wall.seconds - sum(sides.values()), 0.0),
    )


def _with_hint_for(name: str, short_name: str, reason: Reason) -> Reason:
    """Put the full name in the hint, since the short one would allow the other class too."""
    pattern = rf"(?<=--gpu-allow=){re.escape(short_name)}\b"
    return reason._replace(hint=re.sub(pattern, lambda _: name, reason.hint))
