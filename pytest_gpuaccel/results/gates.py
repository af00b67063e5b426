"""Thresholds, and the verdict that each gives on a ledger."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.records import Ledger, Record
from pytest_gpuaccel.results.shares import Share, share_of, wall_share
from pytest_gpuaccel.settings import METRICS, Metric

Cause = Literal[
    "below", "differs", "lost-records", "no-calls", "no-fits", "no-wall-time", "only-unmatched"
]


class Miss(NamedTuple):
    """Why a gate failed, and the share that was reached."""

    cause: Cause
    share: Share


@dataclass(frozen=True)
class Gate:
    """How a share is measured, and the least that it may be, if anything is demanded."""

    min_pct: float | None = None
    metric: Metric = "calls"
    selection: Selection = field(default_factory=Selection)
    # A marker or a whole run promises GPU work. A blanket threshold also meets tests with none.
    needs_calls: bool = True

    def counted(self, ledger: Ledger) -> list[Record]:
        """Return the records that the share is taken from."""
        return [record for record in ledger if self.selection.counts(record)]

    def share(self, ledger: Ledger, metric: Metric | None = None) -> Share:
        """Return the share by this metric, by default the gate's own."""
        if (metric or self.metric) == "wall":
            return wall_share(ledger, self.selection.counts)
        return share_of(self.counted(ledger), metric or self.metric)

    def shares(self, ledger: Ledger) -> dict[Metric, Share]:
        """Return the share by every metric for which the ledger has the figures."""
        counted = self.counted(ledger)
        shares: dict[Metric, Share] = {m: share_of(counted, m) for m in METRICS if m != "wall"}
        if ledger.wall.is_known:
            shares["wall"] = self.share(ledger, "wall")
        return shares

    def judge(self, ledger: Ledger) -> Miss | None:
        """Return why the ledger fails this gate, or None if it passes."""
        if ledger.differences:
            return Miss("differs", self.share(ledger))
        if self.min_pct is None:
            return None
        share = self.share(ledger)
        if ledger.lost:
            return Miss("lost-records", share)
        if self.metric == "wall" and not ledger.wall.is_known:
            return Miss("no-wall-time", share)
        if self.needs_calls and (cause := self._why_nothing_counts(ledger)):
            return Miss(cause, share)
        return None if share.reaches(self.min_pct) else Miss("below", share)

    def _why_nothing_counts(self, ledger: Ledger) -> Cause | None:
        """Return the cause, if any.

        Calls that `allow` left out are none: the user accepted them.
        """
        calls = [record for record in ledger if record.target in ("gpu", "cpu")]
        if not calls:
            return "no-calls"
        included = [record for record in calls if self.selection.includes(record)]
        if not included:
            return "only-unmatched"
        if self.metric == "fits" and not any(record.is_fit for record in included):
            return "no-fits"
        return None
