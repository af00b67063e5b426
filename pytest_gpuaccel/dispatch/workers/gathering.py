"""Gathers the records of other threads and processes, as a test, fixture or profile ends."""

from __future__ import annotations

from time import sleep

from pytest_gpuaccel.dispatch.workers import children, submissions
from pytest_gpuaccel.results.records import Ledger

# Long enough for a background thread's current prediction, and short enough for a forgotten fit.
_GRACE_SECONDS = 2
_LAST_GRACE_SECONDS = 60


def gather_records(ledger: Ledger, *, work_may_go_on: bool = False) -> None:
    """Take in other workers' records, and wait briefly for those of unfinished work.

    Call this while the ledger's scope still applies. With `work_may_go_on`, it does not wait.
    """
    children.collect(ledger)
    submissions.poll()
    if not work_may_go_on:
        _wait_for_tasks(ledger)
        _wait_for_threads(ledger)
    submissions.collect_late()


def wait_for_executors() -> None:
    """Wait for the tasks that Python would run as it exits, before a run's last gathering."""
    for _ in range(_LAST_GRACE_SECONDS * 100):
        if not submissions.joined_at_exit():
            return
        sleep(0.01)
    for submission in submissions.joined_at_exit():
        where = submission.worker_config.site
        submission.merge_from(
            Ledger(lost=[f"a task was still to run at the end (started at {where})"])
        )


def _wait_for_tasks(ledger: Ledger) -> None:
    waiting = submissions.made_for(ledger)
    for _ in range(_GRACE_SECONDS * 100):
        if not (waiting := [each for each in waiting if each.is_pending()]):
            break
        sleep(0.01)
    for submission in submissions.made_for(ledger):
        submission.give_up()


def _wait_for_threads(ledger: Ledger) -> None:
    begun = ledger.under_way.copy()
    # Counted in sleeps, since a test may have frozen the clock.
    for _ in range(_GRACE_SECONDS * 100):
        if ledger.under_way.isdisjoint(begun):
            return
        sleep(0.01)
    ledger.note_loss("a thread was still in an estimator call at the end")
