"""Adds up the outcomes of verification for reports."""

from __future__ import annotations

from typing import get_args

from pytest_gpuaccel.reports import wording
from pytest_gpuaccel.results.records import Ledger, Outcome


def totals(ledger: Ledger) -> dict[Outcome, int]:
    """Return how many calls had each outcome."""
    counts: dict[Outcome, int] = dict.fromkeys(get_args(Outcome), 0)
    for check, count in ledger.checks.copy().items():
        counts[check.outcome] += count
    return counts


def lines(ledger: Ledger, outcome: Outcome) -> list[str]:
    """Return a line for each call that had this outcome, with its cause."""
    return [
        f"{check.call} ({wording.plural(count, 'call')}): {check.cause}"
        for check, count in sorted(ledger.checks.copy().items())
        if check.outcome == outcome
    ]
