"""Records grouped as people read them: by method, and by the reason for falling back."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.records import AFTER_FATAL_ERROR, Reason, Record
from pytest_gpuaccel.results.shares import Share, share_of


@dataclass(frozen=True)
class MethodSummary:
    name: str
    calls: Share
    seconds: Share


@dataclass(frozen=True)
class FallbackSummary:
    estimator: str
    reason: Reason
    methods: tuple[str, ...]
    # Those that fit first, since the cause is usually there, and then the busiest.
    sites: tuple[str, ...]
    count: int
    seconds: float
    # False where `allow` or `only` leaves these calls out of the share.
    counted: bool


def by_method(records: Iterable[Record]) -> list[MethodSummary]:
    """The most CPU time first, then the most GPU time."""
    groups: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        if record.target in ("gpu", "cpu"):
            groups[record.name].append(record)
    rows = [
        MethodSummary(name, share_of(group, "calls"), share_of(group, "time"))
        for name, group in groups.items()
    ]
    return sorted(rows, key=lambda row: (-row.seconds.cpu, -row.seconds.gpu, row.name))


def by_reason(records: Iterable[Record], selection: Selection) -> list[FallbackSummary]:
    """Those that count come first, and among them the most CPU time: the one to fix."""
    groups: dict[tuple[str, Reason, bool], list[Record]] = defaultdict(list)
    for record in records:
        if record.reason:
            name = "Later calls" if record.reason.detail == AFTER_FATAL_ERROR else record.estimator
            groups[name, record.reason, selection.counts(record)].append(record)
    rows = []
    for (estimator, reason, counted), group in groups.items():
        sites: Counter[str] = Counter()
        for record in group:
            sites[record.site] += record.count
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
            )
        )
    return sorted(rows, key=lambda row: (not row.counted, -row.seconds, row.estimator))
