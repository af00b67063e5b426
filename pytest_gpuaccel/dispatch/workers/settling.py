"""Closing the books on other processes, as a test, fixture or profile ends."""

from __future__ import annotations

from pytest_gpuaccel.dispatch.workers import children, tasks
from pytest_gpuaccel.results.records import Ledger


def settle(ledger: Ledger, *, tasks_may_go_on: bool = False) -> None:
    """Call this while the ledger's scope still applies."""
    children.collect(ledger)
    if not tasks_may_go_on:
        tasks.give_up_on_tasks(ledger)
